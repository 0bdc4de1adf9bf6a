/*
 * lane_reader.h: the messages that one hint stands for, in the order in which they are received.
 */
#pragma once

#include "conversation/lane_run.h"

namespace broker {

/*
 * Offers only messages that were committed before one snapshot, or sent by this transaction. To test each
 * row as it is met could pass over a message that is uncommitted, and then offer its successor.
 */
class LaneReader {
public:
    /* `cursor` and `run` are for an inbox. With `only`, no other message is offered. */
    LaneReader(QueueId queue, const Visit &visit, Ordinal cursor, Snapshot snapshot,
               std::optional<Ordinal> only, LaneRun *run = nullptr);

    /* Moves to the next message on offer, unless it is at one. */
    bool seek();

    [[nodiscard]] Ordinal ordinal() const { return ordinal_; }
    [[nodiscard]] MessageScan &scan() { return run_ != nullptr ? run_->scan() : *scan_; }
    [[nodiscard]] bool in_inbox() const { return kind_ == LaneKind::Inbox; }

    /* Deletes the row of a post without a key, which is all the lock that it has. False if it is taken. */
    bool try_claim();

    /* Goes past the message, and deletes its row if that has no more. */
    void consume();

    /* Leaves the message where it is and, in an ordered lane, all after it too. */
    void leave();

    /* Whether a message was passed over only because it committed after the snapshot. */
    [[nodiscard]] bool saw_newer() const { return saw_newer_; }

    Finding finish();

private:
    [[nodiscard]] bool is_ordered() const { return kind_ != LaneKind::Posts; }
    [[nodiscard]] bool in_last_lane() const { return kind_ == kind_of(address_.lane); }
    void end_scan();
    bool next_in_lane(Ordinal from);
    bool next_row();
    void note_left();

    Address address_;
    Ordinal mark_;
    Ordinal horizon_;
    Ordinal cursor_;
    Snapshot snapshot_;
    std::optional<Ordinal> only_;

    LaneKind kind_; /* of the lane being read */
    std::optional<MessageScan> scan_;
    LaneRun *run_ = nullptr; /* stands in for that */
    Ordinal ordinal_ = 0;
    Ordinal first_met_ = no_ordinal; /* in the last lane */
    bool at_message_ = false;
    bool stopped_ = false;
    bool saw_newer_ = false;
    Ordinal lowest_left_ = no_ordinal; /* outside the inbox */
    Finding finding_;
};

} // namespace broker
