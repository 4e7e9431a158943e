"""Reads and rewrites a packed component's custom sections, with no code of the product's."""

PREAMBLE_BYTES = 8
MANIFEST, SIGNATURE = "triggerfish:manifest", "triggerfish:signature"


def read_number(data, at):
    """An unsigned LEB128, and where it ends."""
    number = shift = 0
    while True:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return number, at


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def custom_sections(data):
    """Each one's name, its content, and where the whole of it starts and ends."""
    start = PREAMBLE_BYTES
    while start < len(data):
        size, body = read_number(data, start + 1)
        if data[start] == 0:
            length, name = read_number(data, body)
            content = data[name + length : body + size]
            yield data[name : name + length].decode(), content, start, body + size
        start = body + size


def sections(data):
    return {name: content for name, content, _, _ in custom_sections(data)}


def encoded(name, content):
    body = number(len(name.encode())) + name.encode() + content
    return b"\0" + number(len(body)) + body


def with_section(data, name, content):
    """With that section's content replaced, or without the section if `content` is None."""
    ((start, end),) = [each[2:] for each in custom_sections(data) if each[0] == name]
    return data[:start] + (b"" if content is None else encoded(name, content)) + data[end:]
