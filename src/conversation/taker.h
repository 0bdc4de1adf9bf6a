/*
 * taker.h: what one look at a queue does with each lane that it visits.
 */
#pragma once

#include "conversation/lane_reader.h"
#include "conversation/receive.h"
#include "readiness/hints.h"
#include "readiness/ledger.h"
#include "storage/backoffs.h"

namespace broker {

enum class Intent : uint8_t {
    Take,
    Lock, /* the group of the first message that could be taken */
    Look, /* whether there is such a message */
};

struct Outcome {
    int64 messages = 0;
    bool found = false;
    std::optional<Uuid> group;   /* the last one found */
    bool locked_in_vain = false; /* it holds a group that turned out to have nothing */
    bool saw_newer = false;      /* something committed after the snapshot */
    bool held_back = false;      /* a suspect, which only another transaction may take */
};

class Taker {
public:
    /* `snapshot` is the request's, or else the latest. */
    Taker(const Queue &queue, const ReceiveRequest &request, Intent intent, Snapshot snapshot,
          MessageSink sink);

    /* Confines the visits to one message. A monitor's visit ignores pauses and strikes, and retains nothing.
     */
    void confine_to(Ordinal ordinal, bool as_monitor = false);

    /* Returns the lane's group, now locked, if its other members may have more for this call. */
    std::optional<Uuid> visit(const Visit &visit);

    /* Leaves the lane alone unless it belongs to the group. */
    void visit_member(const Visit &visit, const Uuid &group);

    /* Call it after the last visit. */
    void end() { run_.end(); }

    /* Whether it has all the messages that it wants; and whether it wants no further group either. */
    [[nodiscard]] bool is_full() const;
    [[nodiscard]] bool is_done() const;
    [[nodiscard]] int64 most_groups() const { return std::min(request_.top, request_.max_groups); }
    [[nodiscard]] const Outcome &outcome() const { return outcome_; }
    [[nodiscard]] QueueId queue() const { return queue_.id; }
    HintWalk &walk() { return walk_; }

private:
    struct GroupCheck {
        Uuid group;
        bool locked;
        bool changed; /* since the request's snapshot */
    };

    /* Returns the endpoint, if something was found there. */
    std::optional<EndpointRow> visit_endpoint(const Visit &visit, const Uuid *group);
    void visit_key(const Visit &visit);
    void visit_posts(const Visit &visit);

    [[nodiscard]] bool is_paused() const;
    int32 recorded_attempts(LaneReader &reader, Lane lane) const;
    bool is_readable(const Endpoint &endpoint, bool locked);
    bool seek(LaneReader &reader, Lane lane);
    void drain(LaneReader &reader, EndpointRow *endpoint, Taking &taking);
    void found(const Uuid &group);
    void settle(const Visit &visit, LaneReader &reader, const Taking &taking, bool locked);
    void settle(const Visit &visit, const Finding &finding, const Taking &taking);
    [[nodiscard]] Taking taking_of(const Visit &visit) const;

    const Queue &queue_;
    const ReceiveRequest &request_;
    Intent intent_;
    Snapshot snapshot_;
    MessageSink sink_;
    HintWalk walk_;
    LaneRun run_;
    std::optional<Ordinal> only_;
    bool as_monitor_ = false;

    Outcome outcome_;
    std::optional<GroupCheck> checked_;
    int64 groups_ = 0;
    int64 bytes_ = 0;
    std::optional<Backoff> backoff_; /* of the ordered lane being visited */
    int32 recorded_attempts_ = 0;    /* of the message that seek() found */
    bool at_suspect_ = false;
    bool took_suspect_ = false;
};

} // namespace broker
