"""The transports besides Streamable HTTP. They know only the engine, so they serve any firmware."""
