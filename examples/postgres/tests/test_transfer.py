import os
import subprocess


def query(sql):
    """Changes nothing for good: the transaction is never committed."""
    server = ["--host", os.environ["DB_HOST"], "--port", os.environ["DB_PORT_PG"]]
    return subprocess.run(["psql", *server, "-qAtc", f"BEGIN; {sql}"], capture_output=True, text=True)


def test_a_transfer_moves_the_amount():
    answer = query("CALL transfer('cash', 'savings', 30); TABLE account ORDER BY name")
    assert answer.stdout.split() == ["cash|70", "savings|30"]


def test_an_overdraft_is_refused():
    assert "account_balance_check" in query("CALL transfer('cash', 'savings', 101)").stderr
