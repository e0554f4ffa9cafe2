# From the top folder: docker build -f docker/Dockerfile -t beamd .
ARG BASE=docker.io/library/debian:12-slim

FROM $BASE AS build
WORKDIR /source
COPY config/install-packages config/
RUN config/install-packages make:make cc:gcc /usr/include/stdio.h:libc6-dev
COPY . .
RUN make install DESTDIR=/image PREFIX=/usr && docker/complete-root /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/bin BEAMD_HOST=0.0.0.0 HF_HOME=/cache
VOLUME /cache
EXPOSE 8000
# The start period allows for a download. Process 1 is the server, or an init that names its flags.
HEALTHCHECK --interval=10s --timeout=6s --start-period=10m \
    CMD ["/usr/bin/beamd", "health", "--flags-of", "1"]
ENTRYPOINT ["/usr/bin/beamd"]
CMD ["serve", "/usr/share/beamd/pronounce"]
