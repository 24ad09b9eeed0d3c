"""The discovery game's worlds: cards, their mutations, and the oracle."""
