"""The live decoder, its adaptation, and its signal sources."""
