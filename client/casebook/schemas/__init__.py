"""The API's requests and replies, as plain typed values."""
