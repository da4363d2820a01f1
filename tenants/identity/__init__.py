"""The means of proving who someone is. The actions put them together."""
