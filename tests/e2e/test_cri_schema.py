"""proto/cri.proto against the schema that kubelet was built with."""

import mmap

from google.protobuf import descriptor_pb2

from support.node import BUILD
from tools.cluster.common import find_programs

FILE_NAME = b"staging/src/k8s.io/cri-api/pkg/apis/runtime/v1/api.proto"
PACKAGE, SYNTAX = b"\x12\x0aruntime.v1", b"\x62\x06proto3"


def schema_in_kubelet():
    with open(find_programs() / "kubelet", "rb") as file:
        program = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    # The name's tag and length come before it.
    start = program.find(FILE_NAME + PACKAGE) - 2
    assert start > 0
    end = program.find(SYNTAX, start) + len(SYNTAX)
    return descriptor_pb2.FileDescriptorProto.FromString(program[start:end])


def facts_of_types(prefix, messages, enums):
    for enum in enums:
        yield from ((prefix + enum.name, value.name, value.number) for value in enum.value)
    for message in messages:
        name = prefix + message.name
        yield (name, message.options.map_entry)
        yield from ((name, field.name, field.number, field.label, field.type, field.type_name)
                    for field in message.field)
        yield from facts_of_types(name + ".", message.nested_type, message.enum_type)


def facts_of(schema):
    methods = {(service.name, method.name, method.input_type, method.output_type, method.client_streaming,
                method.server_streaming) for service in schema.service for method in service.method}
    return methods | set(facts_of_types(schema.package + ".", schema.message_type, schema.enum_type))


def test_our_schema_is_that_of_kubelet_without_windows():
    ours = descriptor_pb2.FileDescriptorSet.FromString((BUILD / "cluster/cri.schema").read_bytes()).file[0]
    theirs = {fact for fact in facts_of(schema_in_kubelet()) if "Windows" not in str(fact)}
    assert len(theirs) > 700
    assert facts_of(ours) == theirs
