/*
 * hints.h: a reader's use of the ready set. core/ready_set.h has the protocol.
 */
#pragma once

#include "core/ready_set.h"
#include "pg/server.h"

namespace broker {

/* One look at a queue: over its bands from the most urgent down, or at lanes that the reader names. */
class HintWalk {
public:
    /* A reader that takes from the lanes that next() gives it keeps out of the way of others who do. */
    enum class Purpose : uint8_t {
        Take,
        Look,
        FindMembers
    };

    explicit HintWalk(QueueId queue, Purpose purpose = Purpose::Look)
        : queue_(queue), purpose_(purpose), place_{.gives_way = takes()}
    {
    }

    [[nodiscard]] QueueId queue() const { return queue_; }
    [[nodiscard]] Purpose purpose() const { return purpose_; }
    [[nodiscard]] bool takes() const { return purpose_ == Purpose::Take; }

    struct Stop {
        Band band;
        std::optional<Visit> visit; /* none: the band is incomplete, and must be swept */
        Sweep sweep;
    };

    /* Stays in an incomplete band until it is complete, or skip_band() is called. */
    std::optional<Stop> next();
    void skip_band();

    Visit visit(Band band, Lane lane);
    void settle(const Visit &visit, const Finding &finding);

    /* Whether there was room for all. */
    bool adopt(Band band, const Sweep &from, std::span<const FoundLane> lanes);

    /* Moves `here` on, and into the cycle that is under way afterwards. False if the band is complete. */
    bool advance_sweep(Band band, Sweep &here, Lane to);

    /* Whether any message of the queue has been rolled back, as of the last visit. */
    [[nodiscard]] bool has_strikes() const { return has_strikes_; }

    void finish_with_messages() const;

    /* Only after a walk over all bands that passed over nothing that another reader could take. */
    void finish_empty() const;

private:
    QueueId queue_;
    Purpose purpose_;
    int band_ = 0;
    Place place_;
    std::optional<uint64> wakes_at_start_;
    bool has_strikes_ = false;
};

/* After an error: gives up the lanes that this process has reserved and not come to. */
void abandon_walk();

} // namespace broker
