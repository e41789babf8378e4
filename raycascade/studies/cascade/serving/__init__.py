"""A sealed cascade, answering queries."""
