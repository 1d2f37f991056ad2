"""A client of a node's CRI socket. Messages are dicts, in protobuf's JSON form with the schema's names."""

import os
from pathlib import Path
from typing import Any, Optional

import grpc  # type: ignore[import]
from google.protobuf import descriptor_pb2, json_format, message_factory  # type: ignore[import]

from tools.cluster.common import BUILD, DEADLINE, Failure


class CriFailure(Failure):
    def __init__(self, method: str, code: str, text: str) -> None:
        super().__init__(f"{method}: {code}: {text}")
        self.code = code  # such as "NOT_FOUND"
        self.text = text


class Cri:
    """A context manager."""

    def __init__(self, socket: Path) -> None:
        self.messages = message_factory.MessageFactory()
        schema = descriptor_pb2.FileDescriptorSet.FromString((BUILD / "cluster/cri.schema").read_bytes())
        self.messages.pool.Add(schema.file[0])
        services = self.messages.pool.FindFileByName(schema.file[0].name).services_by_name.values()
        self.methods = {method.name: method for service in services for method in service.methods}
        # Through a descriptor, since a socket's address is short.
        self.directory = os.open(socket.parent, os.O_PATH)
        self.channel = grpc.insecure_channel(f"unix:/proc/self/fd/{self.directory}/{socket.name}", [
            ("grpc.default_authority", "localhost"), ("grpc.max_receive_message_length", 16 << 20),
            ("grpc.max_reconnect_backoff_ms", 1000)])

    def __enter__(self) -> "Cri":
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()
        os.close(self.directory)

    def encode(self, name: str, request: dict[str, Any]) -> bytes:
        empty = self.messages.GetPrototype(self.methods[name].input_type)()
        return bytes(json_format.ParseDict(request, empty).SerializeToString())

    def decode(self, name: str, answer: bytes) -> Any:
        message = self.messages.GetPrototype(self.methods[name].output_type).FromString(answer)
        return json_format.MessageToDict(message, preserving_proto_field_name=True,
                                         including_default_value_fields=True)

    def call(self, name: str, request: Optional[dict[str, Any]] = None, timeout: float = DEADLINE) -> Any:
        """Calls a method of either service. Returns its answer, or an iterator over a stream's answers."""
        opener = self.channel.unary_stream if name == "GetContainerEvents" else self.channel.unary_unary
        method = opener(f"/{self.methods[name].containing_service.full_name}/{name}",
                        response_deserializer=lambda answer: self.decode(name, answer))
        try:
            return method(self.encode(name, request or {}), timeout=timeout)
        except grpc.RpcError as error:
            raise CriFailure(name, error.code().name, error.details()) from None
