"""Reads a Perfetto trace as its trace processor does, and checks the rules of the format.

The field numbers are those of Perfetto's protos/perfetto/trace.
"""

import struct
from collections import defaultdict
from types import SimpleNamespace

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


class Message(defaultdict):
    """Each field's values, by its number."""

    def __init__(self, data):
        super().__init__(list)
        at = 0
        while at < len(data):
            key, at = varint(data, at)
            if key & 7 == 0:
                value, at = varint(data, at)
            else:
                assert key & 7 in (1, 2)
                size, at = (8, at) if key & 7 == 1 else varint(data, at)
                value, at = data[at:at + size], at + size
            self[key >> 3].append(value)
        assert at == len(data)

    def one(self, field):
        assert len(self[field]) <= 1
        return self[field][0] if self[field] else None

    def each(self, field):
        return [Message(data) for data in self[field]]


class Timeline:
    def __init__(self, data):
        self.tracks, self.slices, self.flows = {}, [], set()
        self.names, self.restarts = None, 0
        events = []
        for packet in Message(data).each(1):
            assert packet.one(10) and packet.one(13) & 2
            if packet.one(13) & 1:
                self.names, self.restarts = {}, self.restarts + 1
            for interned in packet.each(12):
                for kind in (1, 2, 3):
                    for entry in interned.each(kind):
                        self.names[kind, entry.one(1)] = entry.one(2).decode()
            for descriptor in packet.each(60):
                self._add_track(descriptor)
            events += [self._event(packet.one(8), event) for event in packet.each(11)]
        self._play(sorted(events, key=lambda event: event.ts))

    def _add_track(self, descriptor):
        assert descriptor.one(1) not in self.tracks
        parent = self.tracks[descriptor.one(5)] if descriptor[5] else None
        track = SimpleNamespace(name=(descriptor.one(2) or b"").decode(), open=[], values=[],
                                pid=parent and parent.pid, tid=parent and parent.tid,
                                is_counter=bool(descriptor[8]))
        for process in descriptor.each(3):
            track.pid, track.name = process.one(1), process.one(6).decode()
        for thread in descriptor.each(4):
            track.pid, track.tid = thread.one(1), thread.one(2)
        self.tracks[descriptor.one(1)] = track

    def _dictionary(self, annotations):
        return {self.names[3, each.one(1)]: self._value(each) for each in annotations}

    def _value(self, annotation):
        field, = (field for field, values in annotation.items() if values and field != 1)
        value = annotation[field][0]
        return {2: lambda: bool(value), 3: lambda: value, 4: lambda: value - (value >> 63 << 64),
                5: lambda: struct.unpack("<d", value)[0], 6: lambda: value.decode(),
                11: lambda: self._dictionary(annotation.each(11)),
                12: lambda: [self._value(each) for each in annotation.each(12)]}[field]()

    def _event(self, ts, event):
        is_named = event.one(9) in (BEGIN, INSTANT)
        return SimpleNamespace(
            ts=ts, dur=0, fields=event, track=self.tracks[event.one(11)],
            name=is_named and self.names[2, event.one(10)],
            category=is_named and self.names[1, event.one(3)],
            notes=self._dictionary(event.each(4)))

    def _play(self, events):
        sources = {}
        for event in events:
            fields, track, kind = event.fields, event.track, event.fields.one(9)
            assert track.is_counter == (kind == COUNTER)
            for other, value in zip(fields[31], fields[12], strict=True):
                assert self.tracks[other].is_counter
                self.tracks[other].values.append(value)
            if kind == COUNTER:
                track.values.append(fields.one(30))
                continue
            if kind == END:
                own = track.open.pop()
                own.dur = event.ts - own.ts
            else:
                own = event
                own.parent = track.open[-1] if track.open else None
                self.slices.append(own)
            if kind == BEGIN:
                track.open.append(own)
            sources.update((flow, own.notes["id"]) for flow in fields[47])
            self.flows |= {(sources.pop(flow), own.notes.get("id", own.name))
                           for flow in fields[48] if flow in sources}
        assert not any(track.open for track in self.tracks.values())
        self.by_id = {each.notes["id"]: each for each in self.slices if "id" in each.notes}

    def named(self, name):
        return [each for each in self.slices if each.name == name]

    def tracks_named(self, name):
        return [track for track in self.tracks.values() if track.name == name]
