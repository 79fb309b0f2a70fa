FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --features kafka --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /data chaintap
COPY --from=build /usr/local/bin/chaintap /usr/local/bin/
USER chaintap
WORKDIR /data
ENTRYPOINT ["chaintap"]
CMD ["demo"]
