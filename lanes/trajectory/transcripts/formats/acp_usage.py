"""Adds up the tokens and the cost that an ACP agent reports, in the ways of several versions of the protocol."""

from lanes.trajectory.json_values import Json, Object, as_text, dig
from lanes.trajectory.transcripts.model import Usage


class AcpUsage:
    """The usage of all the sessions in a transcript."""

    def __init__(self) -> None:
        self._of_turns = Usage()
        self._session_tokens: dict[str, Usage] = {}  # The last running total of each session.
        self._session_costs: dict[str, Usage] = {}

    def total(self) -> Usage:
        """Return the usage so far. A running total is preferred to the turns' own counts, as it has sub-agents too."""
        tokens = sum(self._session_tokens.values(), Usage()) if self._session_tokens else self._of_turns
        return sum(self._session_costs.values(), tokens)

    def read_prompt_result(self, result: Object, agent: str) -> None:
        """Count the tokens in the response to a prompt. `agent` is the agent's name, in lower case."""
        if "usage" not in result:  # Gemini CLI has a field of its own.
            counts = dig(result, "_meta", "quota", "token_count")
            self._of_turns += Usage.from_json(counts, ("input_tokens",), "output_tokens")
        elif "vibe" in agent:  # Mistral Vibe gives the session's total here.
            self._of_turns = _tokens(result["usage"])
        else:
            self._of_turns += _tokens(result["usage"])

    def read_update(self, update: Object, session: Json) -> None:
        """Take the running totals from a `usage_update`."""
        if update.get("cumulativeUsage"):
            self._session_tokens[as_text(session)] = _tokens(update["cumulativeUsage"])
        amount = dig(update, "cost", "amount")
        if dig(update, "cost", "currency") == "USD" and isinstance(amount, int | float) and 0 <= amount < 1e15:
            self._session_costs[as_text(session)] = Usage(cost_usd=float(amount))


def _tokens(usage: Json) -> Usage:
    """Return the token counts. Early agents left cached tokens out of `inputTokens`, which `totalTokens` reveals."""
    counts = Usage.from_json(usage, ("inputTokens",), "outputTokens")
    if dig(usage, "totalTokens") == counts.input_tokens + counts.output_tokens:
        return counts
    return Usage.from_json(usage, ("inputTokens", "cachedReadTokens", "cachedWriteTokens"), "outputTokens")
