"""A client of a node's zone API. Requests are the fields of a message, nested ones as dicts."""

import os
from pathlib import Path
from typing import Any, Iterable, Iterator

import grpc  # type: ignore[import]
from google.protobuf import descriptor_pb2, message_factory  # type: ignore[import]

from support.node import BUILD, DEADLINE

Refusal = grpc.RpcError

# Without probing, the window stays small, and a reader that pauses soon holds zoned back.
CHANNEL_OPTIONS = [("grpc.default_authority", "localhost"), ("grpc.http2.bdp_probe", 0),
                   ("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 1000)]


class ZoneApi:
    def __init__(self, socket: Path) -> None:
        schema = descriptor_pb2.FileDescriptorSet.FromString((BUILD / "tests/zones.schema").read_bytes())
        self.messages = message_factory.MessageFactory()
        for file in schema.file:
            self.messages.pool.Add(file)
        self.methods = self.messages.pool.FindServiceByName("hedge.v1.Zones").methods_by_name
        self.directory = os.open(socket.parent, os.O_PATH)
        self.address = f"unix:/proc/self/fd/{self.directory}/{socket.name}"
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)

    def reconnect(self) -> None:
        """After a restart of zoned: an idle channel learns that it is broken only by failing a call."""
        self.channel.close()
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)

    def close(self) -> None:
        self.channel.close()
        os.close(self.directory)

    def _prepare(self, opener: Any, name: str) -> Any:
        asked, answered = map(self.messages.GetPrototype,
                              (self.methods[name].input_type, self.methods[name].output_type))
        return opener(f"/hedge.v1.Zones/{name}", lambda fields: asked(**fields).SerializeToString(),
                      answered.FromString)

    def call(self, method: str, /, **fields: Any) -> Any:
        return self._prepare(self.channel.unary_unary, method)(fields, DEADLINE, wait_for_ready=True)

    def stream(self, method: str, inputs: Iterable[dict[str, Any]]) -> Any:
        """Returns an iterator over the outputs, which can be cancelled."""
        return self._prepare(self.channel.stream_stream, method)(iter(inputs), DEADLINE, wait_for_ready=True)


def pieces(outputs: Iterable[Any]) -> Iterator[Any]:
    """The outputs, with batches taken apart."""
    for output in outputs:
        yield from output.batch.pieces if output.HasField("batch") else [output]
