"""A Modbus TCP server, through which a PLC triggers and reads answers. docs/integrations.md has its map."""

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Any
from weakref import WeakSet

from pyModbusTCP.client import ModbusClient
from pyModbusTCP.constants import EXP_DATA_ADDRESS, EXP_NONE, EXP_SLAVE_DEVICE_BUSY
from pyModbusTCP.server import DataBank, DataHandler, ModbusServer

from mote_edge.runtime.stream.health.problems import CAMERA_PROBLEMS
from mote_edge.runtime.stream.output import Link
from mote_edge.runtime.stream.resetting import reset_totals
from mote_edge.runtime.stream.shared import Shared
from mote_edge.runtime.stream.views import View
from mote_edge.runtime.system.errors import MoteError
from mote_edge.runtime.system.types import Json

log = logging.getLogger(__name__)

BLOCK = 1000
"""Registers for each view."""
MOST_CONNECTIONS = 64
_REQUEST, _RESET, _VERDICTS, _PRODUCT, _COUNTS = 9, 26, 30, 38, 100
_PASS_INPUTS = 1000
"""The first region's pass bit, among the discrete inputs."""
_REASONS = {None: 1, "defect": 2, "unknown": 3, "wrong_product": 4, "no_good_parts": 5, "not_checked": 6}
_FAULT = 7
_DIRECTIONS = ("left", "right", "up", "down")
_STATES = {"waiting": 0, "known": 1, "unknown": 2, "empty": 3, "lost": 4, "source_lost": 4}
_FAILED = 5
_NO_CLASS = 0xFFFF_FFFF
_NO_ANSWER = (0, 0, 0xFFFF, 0xFFFF)
_BEAT_S = 0.1


@dataclass
class _Lane:
    view: View
    coil: bool = False
    busy: bool = False
    request: int = 0
    """The number that the PLC wrote, for its next trigger."""
    answered: int = 0
    """The PLC's number for the trigger that was last answered."""
    answers: int = 0
    answer: tuple[int, ...] = _NO_ANSWER
    heartbeat: int = 0
    reset: int = 0
    reply: Json = field(default_factory=dict)
    """The last trigger's."""


class Modbus(Link):
    """The protocol has no password, so only this machine and the `allowed` addresses may connect."""

    name = "modbus"

    def __init__(
        self, host: str, port: int, allowed: Sequence[IPv4Network | IPv6Network], shared: Shared
    ) -> None:
        self._address, self._allowed = (host, port), allowed
        self._peer: tuple[str, float] | None = None
        """Who last connected, and when."""
        self._testing = False
        self._connections: WeakSet[socket.socket] = WeakSet()
        self._refused: deque[str] = deque(maxlen=256)
        self._registers = _Registers(shared)
        self._beaten = 0.0
        self._server = ModbusServer(host, port, no_block=True, ipv6=":" in host, data_hdl=self._registers)
        self._server.ModbusService = partial(_Connection, self._admits)
        try:
            self._server.start()
        except (ModbusServer.NetworkError, TypeError) as error:
            raise MoteError(f"cannot serve on {host}:{port}: {error}. Give --modbus another port.") from error
        while not self._server.is_run:
            time.sleep(0.001)
        log.info("Modbus TCP: %s port %d", host, port)

    def state(self) -> tuple[bool, str]:
        last = "Nothing has connected yet."
        if self._peer:
            last = f"{self._peer[0]} connected at {time.strftime('%H:%M', time.localtime(self._peer[1]))}."
        refused = f" It has refused {self._refused[-1]}, which is not allowed." if self._refused else ""
        return True, f"listening on port {self._address[1]}. {last}{refused}"

    def test(self) -> str:
        host, port = self._address
        self._testing = True
        try:
            own = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            with closing(ModbusClient(own, port, timeout=5)) as client:
                words = client.read_input_registers(0, 2)
        finally:
            self._testing = False
        if words is None:
            raise MoteError("it has no registers to read until there is a camera.")
        return f"it answers: register 0, the heartbeat, is {words[0]}, and register 1, ready, is {words[1]}."

    def follow_views(self) -> None:
        self._registers.follow_views()

    def poll(self) -> None:
        if time.monotonic() - self._beaten >= _BEAT_S:
            self._beaten = time.monotonic()
            self._registers.beat()

    def close(self) -> None:
        self._server.stop()
        for connection in list(self._connections):  # or a PLC would go on reading its last answer
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _admits(self, connection: socket.socket, peer: str) -> bool:
        address = ip_address(peer.removeprefix("::ffff:"))
        if peer == connection.getsockname()[0] or any(address in network for network in self._allowed):
            self._connections.add(connection)
            self._peer = self._peer if self._testing else (str(address), time.time())
            return True
        if peer not in self._refused:
            self._refused.append(peer)
            log.warning("Modbus refused %s. If that is your PLC, give --modbus-allow %s", address, address)
        return False


class _Connection(ModbusServer.ModbusService):  # type: ignore[misc]
    _places = threading.BoundedSemaphore(MOST_CONNECTIONS)

    def __init__(self, admits: Callable[[socket.socket, str], bool], *arguments: Any) -> None:
        self._admits = admits
        super().__init__(*arguments)

    def handle(self) -> None:
        # A PLC that loses power never closes its connection, so the kernel must find that out soon.
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
        if idle := getattr(socket, "TCP_KEEPIDLE", None):  # macOS lacks it
            self.request.setsockopt(socket.IPPROTO_TCP, idle, 30)
        if self._admits(self.request, self.client_address[0]) and self._places.acquire(blocking=False):
            try:
                super().handle()
            finally:
                self._places.release()


class _Registers(DataHandler):  # type: ignore[misc]
    """Each request holds the lock, so that one read never mixes two answers."""

    def __init__(self, shared: Shared) -> None:
        super().__init__(DataBank(virtual_mode=True))
        self._shared, self._lanes = shared, [_Lane(view) for view in shared.views]
        self._lock = threading.RLock()

    def follow_views(self) -> None:
        with self._lock:
            lanes = {lane.view.name: lane for lane in self._lanes}
            self._lanes = [lanes.get(view.name) or _Lane(view) for view in self._shared.views]
            for lane, view in zip(self._lanes, self._shared.views, strict=True):
                lane.view = view

    def beat(self) -> None:
        for lane in self._lanes:
            lane.heartbeat += self._shared.boards[lane.view].frame is not None

    def read_coils(self, address: int, count: int, _: object) -> Any:
        return self._bits("coil", address, count)

    def read_d_inputs(self, address: int, count: int, _: object) -> Any:
        if address < _PASS_INPUTS:
            return self._bits("busy", address, count)
        with self._lock:
            lanes = self._lanes[address - _PASS_INPUTS :][:count]
            bits = [bool(self._verdict(lane, lane.reply)[0]) for lane in lanes]
        return self.Return(EXP_NONE, bits) if len(bits) == count else self.Return(EXP_DATA_ADDRESS)

    def write_coils(self, address: int, bits: list[bool], _: object) -> Any:
        lanes = self._lanes[address : address + len(bits)]
        if len(lanes) < len(bits):
            return self.Return(EXP_DATA_ADDRESS)
        with self._lock:
            rising = [lane for lane, bit in zip(lanes, bits, strict=True) if bit and not lane.coil]
            if any(lane.busy for lane in rising):
                return self.Return(EXP_SLAVE_DEVICE_BUSY)
            for lane, bit in zip(lanes, bits, strict=True):
                lane.coil = bool(bit)
            for lane in rising:
                lane.busy, lane.answer, lane.reply = True, _NO_ANSWER, {}
                asked = self._shared.triggers.ask({"request": lane.request, "region": lane.view.name})
                asked.add_done_callback(partial(self._finish, lane))
        return self.Return(EXP_NONE)

    def read_i_regs(self, address: int, count: int, _: object) -> Any:
        number, first = divmod(address, BLOCK)
        if number >= len(self._lanes) or first + count > BLOCK:
            return self.Return(EXP_DATA_ADDRESS)
        with self._lock:
            words = self._words(self._lanes[number], with_counts=first + count > _COUNTS)
        return self.Return(EXP_NONE, [word & 0xFFFF for word in words[first : first + count]])

    read_h_regs = read_i_regs

    def write_h_regs(self, address: int, words: list[int], _: object) -> Any:
        number, first = divmod(address, BLOCK)
        writable = (_REQUEST, 1), (_RESET, 1), (_PRODUCT, 2), (_PRODUCT, 1), (_PRODUCT + 1, 1)
        if number >= len(self._lanes) or (first, len(words)) not in writable:
            return self.Return(EXP_DATA_ADDRESS)
        lane = self._lanes[number]
        with self._lock:
            if first == _REQUEST:
                lane.request = words[0]
            elif first >= _PRODUCT:
                before = self._product(lane)
                high, low = (*before[: first - _PRODUCT], *words, *before[1:])[:2]
                class_id = high << 16 | low
                self._shared.verdicts.expected[lane.view.name] = None if class_id == _NO_CLASS else class_id
            else:  # on a rise alone, as a PLC writes the same word in every cycle
                if words[0] and not lane.reset:
                    reset_totals(self._shared, [lane.view])
                lane.reset = words[0]
        return self.Return(EXP_NONE)

    def _product(self, lane: _Lane) -> tuple[int, int]:
        expected = self._shared.verdicts.expected.get(lane.view.name)
        return _halves(_NO_CLASS if expected is None else expected)

    def _bits(self, name: str, address: int, count: int) -> Any:
        bits = [getattr(lane, name) for lane in self._lanes[address : address + count]]
        return self.Return(EXP_NONE, bits) if len(bits) == count else self.Return(EXP_DATA_ADDRESS)

    def _finish(self, lane: _Lane, asked: Future[Json]) -> None:
        reply = asked.result()
        with self._lock:
            lane.answer, lane.answered, lane.busy = _answer(reply), reply["request"], False
            lane.answers, lane.reply = lane.answers + 1, reply

    def _verdict(self, lane: _Lane, record: Json) -> tuple[int, ...]:
        """Give the pass bit, the reason, and the score and the threshold in thousandths.

        A pass is taken back while anything is wrong with the device, or once another product is expected.
        """
        shared, inspection = self._shared, record.get("inspection") or {}
        board, expected = shared.boards[lane.view], shared.verdicts.expected.get(lane.view.name)
        unwell = (
            e
            for e in shared.problems.present
            if e["problem"] in CAMERA_PROBLEMS and e["source"] == lane.view.feed.name
        )
        reason = _REASONS[inspection["reason"]] if inspection else 0
        if (
            "error" in record
            or board.frame is None
            or board.hung
            or shared.model.fault
            or shared.model.store_fault
            or any(unwell)
        ):
            reason = _FAULT
        elif reason == _REASONS[None] and record["label"] != inspection["product"]:  # it is not steady yet
            reason = _REASONS["not_checked"]
        elif reason == _REASONS[None] and expected not in (None, record["class_id"]):
            reason = _REASONS["wrong_product"]
        figures = (round(1000 * (inspection.get(name) or 0)) for name in ("score", "threshold"))
        return reason == _REASONS[None], reason, *figures

    def _words(self, lane: _Lane, *, with_counts: bool) -> list[int]:
        shared = self._shared
        board, totals = shared.boards[lane.view], shared.totals.record(lane.view.name)
        counts, ways = totals["counts"], totals.get("directions", {})
        ready = board.frame is not None and not shared.model.fault
        words = [lane.heartbeat, ready, lane.busy, lane.answers, *lane.answer, lane.answered, lane.request]
        words += [*_answer(board.current()), *_halves(sum(counts.values()))]
        for number in (totals.get("unknown", 0), *(sum(ways.get(way, {}).values()) for way in _DIRECTIONS)):
            words += _halves(number)
        words.append(lane.reset)
        parts = shared.verdicts.record(lane.view.name)
        words += [0] * (_VERDICTS - len(words))
        words += [
            *self._verdict(lane, lane.reply),
            *self._verdict(lane, board.current()),
            *self._product(lane),
        ]
        words += [*_halves(parts["passed"]), *_halves(parts["rejected"])]
        words += [0] * (_COUNTS - len(words))
        if with_counts:
            rows = (BLOCK - _COUNTS) // 4
            classes = shared.model.classes[:rows]
            for known in classes:
                words += [*_halves(known.id), *_halves(counts.get(known.name, 0))]
            words += [*_halves(_NO_CLASS), 0, 0] * (rows - len(classes))
        return words


def _answer(record: Json) -> tuple[int, ...]:
    """The state, the confidence in thousandths, and the class id."""
    state = _STATES.get(record.get("state") or record["reason"], _FAILED)
    class_id = _NO_CLASS if record.get("class_id") is None else record["class_id"]
    return state, round(1000 * (record.get("confidence") or 0)), *_halves(class_id)


def _halves(number: int) -> tuple[int, int]:
    return divmod(number, 1 << 16)
