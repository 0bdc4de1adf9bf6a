/*
 * messages.h: the rows of sb_message.
 *
 * A row holds consecutive messages of one lane that were sent in one call, up to about a page of them, and
 * is indexed by the last one's ordinal. Rows are inserted and deleted, and never updated.
 */
#pragma once

#include "pg/table.h"
#include "storage/body.h"

extern "C" {
#include "utils/array.h"
}

namespace broker {

struct Address {
    QueueId queue;
    Band band;
    Lane lane;
};

/* What the messages of a row have in common. */
struct Envelope {
    MessageTypeId type;
    TimestampTz enqueued_at;

    /* Of the first message. Those of an inbox have none: they are numbered as they are received. */
    std::optional<int64> sequence_number = std::nullopt;

    /* Posts only. */
    std::optional<ServiceId> service = std::nullopt;
    std::optional<ContractId> contract = std::nullopt;
    const text *key = nullptr;
    bool backing_off = false; /* without a key; sb_backoff has a row for it */
};

/* All bodies have one format. Only a lane that is read by a cursor, or never, may get more than one. */
void store_messages(const Address &address, const Envelope &envelope, Ordinal first,
                    std::span<const Body> bodies);

/* A post for store_apart(). */
struct LonePost {
    Lane lane;
    const text *key;
    Body body;
};

/* Stores a row for each, with consecutive ordinals. The key of `envelope` is not used. */
void store_apart(QueueId queue, Band band, Envelope envelope, Ordinal first, std::span<const LonePost> posts);

/* The leading columns of sb_message. */
struct MessageRow {
    Lane lane;
    Ordinal last;
    TimestampTz enqueued_at;
    QueueId queue;
    MessageTypeId type;
    Band band;
    int16 count;

    [[nodiscard]] Ordinal first() const { return last - count + 1; }
};

/* A scan in index order, which meets every version that is not dead to all. */
class MessageScan {
public:
    /* One lane: the rows that end between two ordinals. */
    MessageScan(const Address &address, Ordinal from, Ordinal up_to = no_ordinal);

    /* The lanes of a band from `first` to `last`. */
    MessageScan(QueueId queue, Band band, Lane first, Lane last = Lane{PG_INT64_MAX});

    explicit MessageScan(QueueId queue);

    bool next(ScanDirection direction = ForwardScanDirection);
    bool next_visible(Snapshot snapshot);
    void examine_again() { scan_.examine_again(); }
    void end();

    [[nodiscard]] const MessageRow &row() const { return scan_.prefix<MessageRow>(); }
    [[nodiscard]] const pg::Version &version() const { return scan_.version(); }

    /* What these return lasts until the next step. Ask for a row's bodies in order. */
    Envelope envelope();
    Body body(Ordinal ordinal);

    [[nodiscard]] bool visible_in(Snapshot snapshot) const { return scan_.visible_in(snapshot); }

    bool lock(LockWaitPolicy policy);
    bool remove(LockWaitPolicy policy = LockWaitBlock);

    /* Stores the row again elsewhere, ending at another ordinal if one is given. */
    void copy_to(const Address &address, const Envelope &envelope,
                 std::optional<Ordinal> last = std::nullopt);

private:
    void forget_row();

    pg::Scan scan_;
    ArrayType *unpacked_ = nullptr; /* if the bodies had to be copied out of the row */
    text *unpacked_key_ = nullptr;
    ArrayIterator bodies_ = nullptr;
    BodyFormat format_ = BodyFormat::Text;
    Ordinal next_body_ = 0;
};

} // namespace broker
