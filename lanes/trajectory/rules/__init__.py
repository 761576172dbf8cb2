"""Rules about the calls in a transcript."""
