"""Protobuf messages as lists of (field number, int or bytes or such a list)."""


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def encode(fields):
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            value = encode(value) if isinstance(value, list) else value
            encoded += varint(number << 3 | 2) + varint(len(value)) + value
    return encoded


def decode(data):
    """Leaves out fixed-width fields."""
    data, fields = iter(data), []

    def number(byte):
        return byte if byte < 128 else byte & 127 | number(next(data)) << 7

    for first in data:
        field, kind = divmod(number(first), 8)
        if kind == 0:
            fields.append((field, number(next(data))))
            continue
        size = number(next(data)) if kind == 2 else {1: 8, 5: 4}[kind]
        value = bytes(next(data) for _ in range(size))
        if kind == 2:
            fields.append((field, value))
    return fields
