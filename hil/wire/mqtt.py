"""The few packets of MQTT 3.1.1 that a broker with one client needs. No I/O."""

from dataclasses import dataclass

from hil.wire.jsonrpc import MAX_MESSAGE_BYTES

CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBSCRIBE, SUBACK = range(1, 10)
PINGREQ, PINGRESP, DISCONNECT = range(12, 15)
ACCEPTED, WRONG_VERSION, NOT_AUTHORIZED = 0, 1, 5
_LEVELS = (3, 4)  # 3.1 and 3.1.1, which do not differ in these packets
_HAS_USER, _HAS_PASSWORD, _HAS_WILL = 0x80, 0x40, 0x04


class MqttError(ValueError):
    """Bytes that are no MQTT, or more than the tester takes."""


@dataclass(frozen=True)
class Packet:
    """A control packet: the two halves of its first byte, and all that follows its length."""

    kind: int
    body: bytes = b""
    flags: int = 0

    def encode(self) -> bytes:
        head, rest = bytearray([self.kind << 4 | self.flags]), len(self.body)
        while rest > 127:
            head.append(rest & 127 | 128)
            rest >>= 7
        return bytes([*head, rest]) + self.body


def take_packet(buffer: bytearray) -> Packet | None:
    """Removes the first packet from `buffer`. None if it is not whole yet."""
    length = 0
    for place, byte in enumerate(buffer[1:5]):
        length |= (byte & 127) << 7 * place
        if length > MAX_MESSAGE_BYTES:
            raise MqttError(f"a packet passed the tester's limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        if byte < 128:
            if len(buffer) < (end := place + 2 + length):
                return None
            packet = Packet(buffer[0] >> 4, bytes(buffer[place + 2 : end]), buffer[0] & 15)
            del buffer[:end]
            return packet
    if len(buffer) > 4:
        raise MqttError("a packet's length has more than four bytes")
    return None


def login(connect: Packet) -> tuple[bytes, bytes] | None:
    """The client id and the password. None for another version of the protocol."""
    _, rest = _field(connect.body)
    if len(rest) < 4 or rest[0] not in _LEVELS:
        return None
    flags, (client_id, rest) = rest[1], _field(rest[4:])
    for _ in range(2 * bool(flags & _HAS_WILL) + bool(flags & _HAS_USER)):
        rest = _field(rest)[1]
    return client_id, _field(rest)[0] if flags & _HAS_PASSWORD else b""


def connack(code: int) -> bytes:
    return Packet(CONNACK, bytes([0, code])).encode()


def publish(topic: bytes, message: bytes) -> bytes:
    return Packet(PUBLISH, len(topic).to_bytes(2) + topic + message).encode()


def message_of(packet: Packet) -> bytes:
    """What a PUBLISH carries."""
    return _field(packet.body)[1][2 if _qos(packet) else 0 :]


def acknowledgement(packet: Packet) -> bytes:
    """What a broker owes for this packet, which may be nothing."""
    if packet.kind == PUBLISH and _qos(packet):
        return Packet(PUBACK if _qos(packet) == 1 else PUBREC, _field(packet.body)[1][:2]).encode()
    if packet.kind == PUBREL:
        return Packet(PUBCOMP, packet.body[:2]).encode()
    if packet.kind == SUBSCRIBE:
        granted, rest = b"", packet.body[2:1024]
        while rest:
            granted, rest = granted + b"\0", _field(rest)[1][1:]
        return Packet(SUBACK, packet.body[:2] + granted).encode()
    return Packet(PINGRESP).encode() if packet.kind == PINGREQ else b""


def _qos(packet: Packet) -> int:
    return packet.flags >> 1 & 3


def _field(data: bytes) -> tuple[bytes, bytes]:
    end = 2 + int.from_bytes(data[:2])
    if len(data) < end:
        raise MqttError("a packet ends inside a field")
    return data[2:end], data[end:]
