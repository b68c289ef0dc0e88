"""Starts an agent on each node of an execution and talks to all of them at once."""

import contextlib
import json
import os
import queue
import statistics
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.knobs import GPU_VARIABLES, Setting
from pyxphi.experiment.execution import node_agent
from pyxphi.experiment.execution.placement import AgentCommand, Placement
from pyxphi.experiment.execution.processes import module_command
from pyxphi.experiment.execution.task import Held, Task

_REPLY_TIMEOUT_S = 300  # Python can take minutes to start from a busy shared disk
_EXIT_TIMEOUT_S = 30


class Agents:
    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._node_count = 0
        self._replies: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

    def start(self, command: AgentCommand, environment: Mapping[str, str]) -> None:
        try:
            process = subprocess.Popen(
                command.words,
                env=environment,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise UnavailableError(f"cannot run {command.words[0]}: {error.strerror}") from None
        self._processes.append(process)
        self._node_count += command.node_count
        threading.Thread(target=self._listen, args=(process.stdout,), daemon=True).start()

    def ask(self, action: str, **arguments: Any) -> dict[str, Any]:
        """Sends a request to every agent, and returns the answers by host name."""
        request = json.dumps({"action": action, **arguments}).encode() + b"\n"
        for process in self._processes:
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):  # the listener reports why
                process.stdin.write(request)
        replies = [self._next_reply() for _ in range(self._node_count)]
        return {reply["node"]: reply["value"] for reply in replies}

    def hold(self, setting: Setting) -> Held:
        """Has every node make a setting, and keep it until it is asked to release all."""
        by_node = self.ask("hold", setting=setting)
        return Held(
            " and ".join(sorted({method for it in by_node.values() for method in it["methods"]})),
            statistics.fmean(it["true_value"] for it in by_node.values()),
            {node: it["devices"] for node, it in by_node.items()},
        )

    def close(self) -> None:
        for process in self._processes:
            assert process.stdin
            process.stdin.close()
        for process in self._processes:
            try:
                process.wait(_EXIT_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.terminate()

    def _next_reply(self) -> dict[str, Any]:
        try:
            reply = self._replies.get(timeout=_REPLY_TIMEOUT_S)
        except queue.Empty:
            raise UnavailableError(f"a node gave no answer in {_REPLY_TIMEOUT_S} s") from None
        if "error" in reply:
            raise UnavailableError(f"on {reply['node']}, {reply['error']}")
        return reply

    def _listen(self, output: IO[bytes]) -> None:
        last_line = ""
        with output:
            for raw_line in output:
                line = raw_line.decode(errors="replace").strip()
                _, prefix, reply = line.partition(node_agent.REPLY_PREFIX + "{")
                if prefix:
                    self._replies.put(json.loads("{" + reply))
                elif line:
                    last_line = line
                    print(line, flush=True)
        error = f"the sweep's agent ended: {last_line or 'it gave no reason'}"
        self._replies.put({"node": "a node", "error": error})


@contextlib.contextmanager
def agents_on(
    placement: Placement, task: Task, settings: Sequence[Setting] = ()
) -> Iterator[Agents]:
    """Starts agents that see the command's GPUs. Slurm makes those of `settings` that are its."""
    variables = os.environ | task.variables
    options = {name: text for name, text in variables.items() if name.startswith("PYXPHI_")}
    environment = os.environ | {name: variables[name] for name in variables.keys() & GPU_VARIABLES}
    agent = module_command(node_agent.__name__)
    with contextlib.closing(Agents()) as agents:
        for command in placement.agent_commands(agent, environment, settings):
            agents.start(command, environment)
        agents.ask("begin", variables=options, token=task.token)
        yield agents
