"""RL Unplugged's Atari shards: gzipped TFRecords of one `tf.Example` an episode."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from zlib_ng import gzip_ng

from offline_dqn.envs.games import game_named_in
from offline_dqn.errors import UserError
from offline_dqn.formats import source
from offline_dqn.formats.source import RawEpisode, Source

SHARD_FILES = "*-?????-of-?????"
_MAX_RECORD_BYTES = 2**29


def read(shards: list[Path]) -> Source:
    names = (shards[0].name.partition("_run_")[0], shards[0].parent.name)
    notes: list[str] = []
    return Source(
        "RL Unplugged",
        (_episode(record, notes) for shard in shards for record in _records(shard)),
        game=next(filter(None, map(game_named_in, names)), None),
        protocol={},  # it is the DQN Replay Dataset, so the default protocol
        time_limits_are_terminals=True,
        notes=notes,
    )


def _records(shard: Path) -> Iterator[bytes]:
    # gzip's checksum covers the file, so each record's own two are skipped.
    with gzip_ng.open(shard) as stream:
        while header := stream.read(12):
            size, _ = struct.unpack("<QI", header)
            if size > _MAX_RECORD_BYTES:
                raise UserError("it is not a TFRecord file, or has an episode above 512 MiB")
            record = stream.read(size)
            if len(record) + len(stream.read(4)) < size + 4:
                raise EOFError(f"{shard.name} ends inside a record")
            yield record


def _episode(record: bytes, notes: list[str]) -> RawEpisode:
    features = {entry.key: entry.value for entry in _example().FromString(record).features.entries}
    images = source.EncodedFrames(features["observations"].bytes.values, "PNG")
    rewards = np.array(features["unclipped_rewards"].floats.values, np.float32)
    # The release that has `episode_id` is the one whose rewards were seen to come a row early.
    if "episode_id" in features:
        notes[:] = ["rewards were moved one row down, to the action that earned them"]
        rewards = np.concatenate([[0], rewards[:-1]])
    return RawEpisode(
        source.episode_frames(images),
        np.array(features["actions"].integers.values),
        rewards,
        terminal=features["discounts"].floats.values[-1] == 0,
    )


@cache
def _example() -> Any:
    """A message class with `tf.Example`'s wire format, so that TensorFlow is not needed."""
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
