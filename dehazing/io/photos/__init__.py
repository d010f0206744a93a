"""Photo codecs and metadata. Codec modules are imported lazily, by `codec.load_codec`."""
