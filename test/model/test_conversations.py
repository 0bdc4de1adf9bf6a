"""Random interleavings of three sessions, checked against the model. A failure shrinks to a script."""

import os

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from background import AllSteps
from driver import define_once
from harness import new_database, scaled, seed
from sessions import Sessions
from steps import seen

DATABASE = "model"


def main():
    settings = hypothesis.settings(
        max_examples=int(os.environ.get("EXAMPLES") or scaled(150, 5000, 40)),
        stateful_step_count=80,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with new_database(DATABASE) as connection:
        define_once(connection)
    AllSteps.sessions = sessions = Sessions(DATABASE, "abc")
    try:
        run_state_machine_as_test(hypothesis.seed(seed())(AllSteps), settings=settings)
    except BaseException:
        print(sessions.script, flush=True)
        sessions.reset()
        raise
    print(dict(sorted(seen.items())))


if __name__ == "__main__":
    main()
