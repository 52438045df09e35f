"""The decoder, the registry of named decoders, and transfer learning."""
