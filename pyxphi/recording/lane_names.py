"""What the native binding asks Python when a thread or an asyncio task needs a lane."""

import os
import sys
import threading
from typing import Any


def thread_name(is_host: bool) -> bytes:
    # Not current_thread(), which would register a foreign thread with `threading`.
    thread = vars(threading)["_active"].get(threading.get_ident())
    name = str(getattr(thread, "name", "thread"))
    if not is_host:
        processes = sys.modules.get("multiprocessing.process")
        is_worker = processes and processes.parent_process()
        process = f"{processes.current_process().name if processes and is_worker else 'python'}"
        process += f" {os.getpid()}"
        name = process if threading.get_native_id() == os.getpid() else f"{process}, {name}"
    return name.encode(errors="backslashreplace")


def current_task() -> object | None:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio and asyncio.current_task()
    except (AttributeError, RuntimeError):  # still being imported, or no loop is running
        return None


def is_done(task: Any) -> bool:
    return bool(task.done())
