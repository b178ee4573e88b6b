# From the top of the source tree: docker build --file contrib/docker/Dockerfile --tag dtf .

FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN apt-get update && apt-get install --yes --no-install-recommends make && contrib/packages install build
RUN make -j"$(nproc)" install BUILD=/build DESTDIR=/stage PREFIX=/usr/local

FROM debian:12-slim
# The data set is only for the examples, which the manifests in contrib/kubernetes train.
RUN apt-get update && apt-get install --yes --no-install-recommends \
        libcurl4 libgnutls30 libjansson4 libmicrohttpd12 libprotobuf-c1 libxxhash0 zlib1g \
        libisal2 libjpeg62-turbo liblz4-1 libsnappy1v5 libspng0 libutf8proc2 libzstd1 \
        libopenblas0-pthread libdnnl2 dataset-fashion-mnist && \
    rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10000 --create-home dtf
COPY --from=build /stage/usr/local /usr/local
USER 10000
WORKDIR /home/dtf
CMD ["dtf-run", "--help"]
