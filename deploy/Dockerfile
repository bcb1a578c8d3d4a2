# From the repository's root: docker build -f deploy/Dockerfile -t paceline .
FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/packages.sh scripts/
RUN scripts/packages.sh install build page
COPY . .
RUN make

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libcurl4 libedit2 libevent-2.1-7 \
        libevent-pthreads-2.1-7 libhwloc15 libjansson4 libpcre2-8-0 libssl3 libutf8proc2 libxxhash0 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system paceline && install -d -o paceline /data
COPY --from=build /source/build/paceline /usr/local/bin/
USER paceline
ENV HF_HOME=/data/models PACELINE_WEIGHT_CACHE=/data/weights
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["paceline", "serve", "--host", "0.0.0.0", "--cache-dir", "/data/prefixes"]
