"""The one adapter to kafka-python. Its quirks, its errors and every use of its internals stay in here."""
