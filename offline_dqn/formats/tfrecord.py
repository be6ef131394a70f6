"""Gzipped TFRecord files of `tf.Example`s, read without TensorFlow."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from zlib_ng import gzip_ng

from offline_dqn.errors import UserError

Example = dict[str, list[Any]]
_MAX_RECORD_BYTES = 2**29


def read_examples(path: Path) -> Iterator[Example]:
    # gzip's checksum covers the file, so each record's own two are skipped.
    with gzip_ng.open(path) as stream:
        while header := stream.read(12):
            size, _ = struct.unpack("<QI", header)
            if size > _MAX_RECORD_BYTES:
                raise UserError("it is not a TFRecord file, or has a record above 512 MiB")
            record = stream.read(size)
            if len(record) + len(stream.read(4)) < size + 4:
                raise EOFError(f"{path.name} ends inside a record")
            yield {
                entry.key: [value for _, kind in entry.value.ListFields() for value in kind.values]
                for entry in example_class().FromString(record).features.entries
            }


@cache
def example_class() -> Any:
    """A message class with `tf.Example`'s wire format."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    messages: dict[str, list[tuple[str, Any, Any]]] = {
        "Bytes": [("values", many, field.TYPE_BYTES)],
        "Floats": [("values", many, field.TYPE_FLOAT)],
        "Integers": [("values", many, field.TYPE_INT64)],
        "Feature": [
            ("bytes", one, "Bytes"),
            ("floats", one, "Floats"),
            ("integers", one, "Integers"),
        ],
        "Entry": [("key", one, field.TYPE_STRING), ("value", one, "Feature")],
        "Features": [("entries", many, "Entry")],
        "Example": [("features", one, "Features")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (field_name, label, kind) in enumerate(fields, 1):
            typed: Any = {"type_name": kind} if isinstance(kind, str) else {"type": kind}
            message.field.add(name=field_name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])["Example"]
