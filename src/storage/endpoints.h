/*
 * endpoints.h: one row for each open side of a conversation.
 *
 * Only the holder of an endpoint's group lock changes or removes it. The far side only reads it.
 */
#pragma once

#include "pg/table.h"

namespace broker {

/* The layout of sb_endpoint. */
struct EndpointRow {
    Uuid handle;
    Uuid far_handle; /* nil until the initiator's first message makes the target */
    Uuid conversation_id;
    Uuid group;
    Ordinal cursor;         /* the inbox has been read up to, but not including, this */
    int64 receive_sequence; /* the number that the next message gets when it is received */
    TimestampTz expires_at;
    TimestampTz timer_at; /* of the last timer set, which may have fired */
    TimestampTz began_at;
    QueueId queue;
    ServiceId service;
    ServiceId far_service;
    ContractId contract;
    int16 priority;
    int16 far_priority;
    bool is_initiator;
    bool shares_group; /* false while the group is the one made for it, and nobody else has joined */
    bool failed;
    bool backing_off; /* sb_backoff has a row for it */

    static constexpr bool keys_are_reused = false;

    [[nodiscard]] EndpointId id() const { return EndpointId{serial_of(handle)}; }
    [[nodiscard]] uint64 hash() const { return static_cast<uint64>(id()); }
    [[nodiscard]] EndpointId far_id() const { return EndpointId{serial_of(far_handle)}; }
    [[nodiscard]] Side side() const { return is_initiator ? Side::Initiator : Side::Target; }
    [[nodiscard]] Band band() const { return band_of(priority); }
    [[nodiscard]] Lane lane(LaneKind kind) const { return lane_of(id(), kind); }
};

struct Endpoint {
    EndpointRow row;
    pg::Version version;

    /* As of the latest commits and this transaction's own work. Otherwise `row` means nothing. */
    [[nodiscard]] bool exists() const { return pg::is_current(version.life); }
    [[nodiscard]] bool is_being_ended() const { return version.doomed; }

    /* Whether it exists, as the version that was read before. */
    [[nodiscard]] bool is_still(const Endpoint &before) const;
};

Endpoint read_endpoint(EndpointId id);
std::optional<EndpointRow> read_endpoint(EndpointId id, Snapshot snapshot);

Endpoint insert_endpoint(const EndpointRow &row);
void update_endpoint(Endpoint &endpoint);
void remove_endpoint(const Endpoint &endpoint);

/* Rises whenever this process updates or removes one, and whenever rows may have moved. */
uint64 endpoint_changes();

/* For lock_group(). */
bool lock_endpoint(const Endpoint &endpoint, LockWaitPolicy policy);

/* The one member of a group that has never been shared. It may be Arriving. */
std::optional<Endpoint> sole_member(QueueId queue, const Uuid &group);

/* Visits the endpoints of a group, until the callback returns false. Exact while the group is locked. */
void for_each_member(QueueId queue, const Uuid &group, Callback<bool(const Endpoint &)> visit);

/* Whether a group that was shared, and is locked, has members beside this one. */
bool has_other_members(const EndpointRow &member);

/* Whether a transaction that the snapshot does not see has committed a change to a member of the group. */
bool group_changed_since(const Endpoint &member, Snapshot snapshot);

/* Visits every endpoint of the database, until the callback returns false. */
void for_each_endpoint(Callback<bool(const EndpointRow &)> visit);

} // namespace broker
