//! The few of Perfetto's messages that a timeline needs besides its events.

use prost::Message;

/// That of all packets.
pub(super) const SEQUENCE: u32 = 1;

// `TracePacket.SequenceFlags`
pub(super) const STATE_CLEARED: u32 = 1;
pub(super) const NEEDS_STATE: u32 = 2;

#[derive(Message)]
pub(super) struct Trace {
    #[prost(message, required, tag = "1")]
    pub(super) packet: Packet,
}

#[derive(Message)]
pub(super) struct Packet {
    #[prost(uint32, tag = "10")]
    pub(super) sequence: u32,
    #[prost(message, optional, tag = "12")]
    pub(super) interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub(super) flags: u32,
    #[prost(message, optional, tag = "60")]
    pub(super) track: Option<TrackDescriptor>,
}

#[derive(Message)]
pub(super) struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub(super) categories: Vec<Interned>,
    #[prost(message, repeated, tag = "2")]
    pub(super) names: Vec<Interned>,
    #[prost(message, repeated, tag = "3")]
    pub(super) argument_names: Vec<Interned>,
}

#[derive(Message)]
pub(super) struct Interned {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(string, tag = "2")]
    pub(super) text: String,
}

#[derive(Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(string, optional, tag = "2")]
    pub(super) name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(super) thread: Option<ThreadDescriptor>,
}

#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pub(super) pid: u32,
    #[prost(string, optional, tag = "6")]
    pub(super) name: Option<String>,
}

#[derive(Message)]
pub(super) struct ThreadDescriptor {
    #[prost(uint32, tag = "1")]
    pub(super) pid: u32,
    #[prost(uint32, tag = "2")]
    pub(super) tid: u32,
    #[prost(string, optional, tag = "5")]
    pub(super) name: Option<String>,
}
