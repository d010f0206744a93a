"""The per-pixel operations. Only `dehazing.pipeline.rendering` imports them."""
