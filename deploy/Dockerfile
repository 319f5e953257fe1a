# From the repository's root: docker build -f deploy/Dockerfile -t winnow .
# Untested: this has not been run on a container engine.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -o /out/usr/local/bin/winnow \
      -ldflags "-s -w -X $(go list -m)/internal/cli.release=$VERSION" ./cmd/winnow \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
    && install -d -m 700 -o 65532 -g 65532 /out/var/lib/winnow

FROM scratch
COPY --from=build /out /
COPY deploy/container.properties /etc/winnow/server.properties
USER 65532:65532
VOLUME /var/lib/winnow
EXPOSE 9092 8092
ENTRYPOINT ["/usr/local/bin/winnow"]
CMD ["serve", "/etc/winnow/server.properties"]
