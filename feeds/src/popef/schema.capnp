# The messages in a PopEF-style file. scripts/bindings generates schema_capnp.rs from this file.
#
# Ordinals and types decide where each field lies in a file. Never change them; only add fields.

@0xd4a8be9d1d5e5dd6;

struct BlobHeader {
  kind @0 :BlobKind;
  size @1 :UInt64;  # Of this header, the description and the payload together.
  version @2 :Text;
}

enum BlobKind {
  executable @0;
  metadata @1;
  tensor @2;
  feed @3;
  opaque @4;
}

# A blob's description is the struct that is named after its kind.

struct Executable {
  name @0 :Text;
  uncompressedSize @1 :UInt64;  # The largest UInt64 if the executable is not compressed.
}

struct Metadata {
  replicationFactor @0 :UInt32;
  numIpus @1 :UInt32;
  numProcesses @2 :UInt32;
  ipuVersion @3 :UInt32;
  isPod @4 :Bool;
  isInference @5 :Bool;
  deviceIterations @6 :UInt32;
  seedHandle @7 :Text;
  anchors @8 :List(Anchor);
  executable @9 :Text;
  engineOptions @10 :List(Setting);
  deviceOptions @11 :List(Setting);
  programFlow @12 :ProgramFlow;
  programNames @13 :List(ProgramName);
}

struct Tensor {
  name @0 :Text;
  info @1 :TensorInfo;
}

struct Feed {
  name @0 :Text;
  info @1 :TensorInfo;  # Of one tensor.
  count @2 :UInt32;
}

struct Opaque {
  name @0 :Text;
  executable @1 :Text;
}

# The parts of those descriptions.

struct TensorInfo {
  typeCode @0 :UInt16;  # An index into the table in tensor_info.rs.
  shape @1 :List(Int64);
}

struct Anchor {
  direction @0 :Direction;
  isPerReplica @1 :Bool;
  useRemoteBuffers @2 :Bool;
  repeats @3 :UInt32;
  name @4 :Text;
  programs @5 :List(UInt32);
  handle @6 :Text;
  info @7 :TensorInfo;
}

enum Direction {
  unknown @0;
  input @1;
  output @2;
}

struct Setting {
  name @0 :Text;
  value @1 :Text;
}

struct ProgramFlow {
  load @0 :List(UInt32);
  main @1 :List(UInt32);
  save @2 :List(UInt32);
}

struct ProgramName {
  index @0 :UInt32;
  name @1 :Text;
}
