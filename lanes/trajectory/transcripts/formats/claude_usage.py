"""Works out the tokens and the cost of each turn from the `result` events of Claude Code's stream."""

from msgspec.structs import replace

from lanes.trajectory.json_values import Json, Object, as_object, dig, to_text
from lanes.trajectory.transcripts.model import Usage

INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")

_MODEL_INPUT_TOKENS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")


class SessionTotals:
    """Remembers each session's running totals.

    A result's `usage` covers one turn, but only the main agent. Its `modelUsage` and `total_cost_usd` include the
    sub-agents, but are running totals, which `--resume` carries over in some versions and resets in others.
    """

    def __init__(self) -> None:
        self._totals: dict[str, Usage] = {}

    def usage_of_turn(self, result: Object) -> Usage:
        """Return what the turn that ends with this event used, including its sub-agents."""
        main_agent = Usage.from_json(result.get("usage"), INPUT_TOKENS, "output_tokens")
        total = replace(_sum_over_models(result.get("modelUsage")), cost_usd=_dollars(result.get("total_cost_usd")))
        session = to_text(result.get("session_id"))
        turn = total.since(self._totals.get(session, Usage()))
        self._totals[session] = total
        if "model_usage_since_last_result" in result:
            return Usage(cost_usd=0.0) + _sum_over_models(result["model_usage_since_last_result"])
        if not result.get("modelUsage"):
            return replace(main_agent, cost_usd=turn.cost_usd)
        was_reset = turn.input_tokens < main_agent.input_tokens or turn.output_tokens < main_agent.output_tokens
        return total if was_reset else turn


def _sum_over_models(models: Json) -> Usage:
    total = Usage()
    for model in as_object(models).values():
        tokens = Usage.from_json(model, _MODEL_INPUT_TOKENS, "outputTokens")
        total += replace(tokens, cost_usd=_dollars(dig(model, "costUSD")))
    return total


def _dollars(value: Json) -> float | None:
    return float(value) if isinstance(value, int | float) else None
