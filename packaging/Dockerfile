# The context is dist/, where `make image` has put the binaries and the CA
# roots. Nothing is pulled and nothing is run, so any builder will do.
FROM scratch
ARG TARGETARCH
ARG VERSION=dev
ARG REVISION=unknown
LABEL org.opencontainers.image.title=lastcall \
      org.opencontainers.image.description="Drains a Kubernetes node before its machine goes away" \
      org.opencontainers.image.source=https://github.com/lastcall-agent/lastcall \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.revision=$REVISION
COPY ca-certificates.crt /etc/ssl/certs/
COPY lastcall-linux-$TARGETARCH /usr/bin/lastcall
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["/usr/bin/lastcall"]
CMD ["run"]
