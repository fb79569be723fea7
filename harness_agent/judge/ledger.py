"""The calls and tokens that one run spends, counted across its processes and held to a budget."""

from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from harness_agent.errors import BudgetSpent
from harness_agent.files import write_atomically


class Usage(BaseModel):
    calls: int = 0
    images: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    estimated_calls: int = 0
    """Calls whose tokens are an estimate, since the server reported none."""
    cached_replies: int = 0

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out


class Ledger:
    def __init__(self, path: Path, max_calls: int | None, max_tokens: int | None) -> None:
        self._path, self._max_calls, self._max_tokens = path, max_calls, max_tokens

    def read(self) -> Usage:
        return Usage.model_validate_json(self._path.read_bytes()) if self._path.exists() else Usage()

    def reset(self) -> None:
        self._path.unlink(missing_ok=True)

    def add(self, **amounts: int) -> None:
        """Record some usage. A new call that the budget can't cover is refused instead."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_name(".usage.lock")):
            usage = Usage(**{name: amount + amounts.get(name, 0) for name, amount in self.read()})
            for limit, spent, unit in (
                (self._max_calls, usage.calls, "calls"),
                (self._max_tokens, usage.tokens, "tokens"),
            ):
                if amounts.get("calls") and limit is not None and spent > limit:
                    raise BudgetSpent(f"The judge's budget of {limit:,} {unit} is spent. The same command resumes.")
            write_atomically(self._path, usage.model_dump_json(indent=1))
