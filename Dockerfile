# Two images: `serve` (the default), and `train`, which adds fitting, plotting and file readers.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS tools
RUN python -m venv /tools && python -m venv --without-pip /opt/chipqa
ENV PATH=/tools/bin:$PATH PIP_NO_CACHE_DIR=1

FROM tools AS serve-dependencies
COPY requirements/serve.txt .
RUN pip --python /opt/chipqa/bin/python install --no-deps --requirement serve.txt
COPY scripts/licence_notices.py .
RUN /opt/chipqa/bin/python -X utf8 licence_notices.py > /opt/chipqa/NOTICES.txt

FROM serve-dependencies AS train-dependencies
COPY requirements/train.txt .
RUN pip --python /opt/chipqa/bin/python install --no-deps --requirement train.txt
RUN /opt/chipqa/bin/python -X utf8 licence_notices.py > /opt/chipqa/NOTICES.txt

FROM tools AS package
COPY . /source
RUN pip --python /opt/chipqa/bin/python install --no-deps /source
COPY LICENSE /opt/chipqa/

FROM ${BASE} AS runtime
# A new named volume takes its owner from these folders.
RUN groupadd --gid 10001 chipqa && useradd --uid 10001 --gid chipqa --create-home chipqa \
    && install -d -o chipqa -g chipqa /models /data
ENV PATH=/opt/chipqa/bin:$PATH \
    CHIPQA_MODELS_DIR=/models \
    CHIPQA_DECISION_LOG=sqlite:////data/decisions.db
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["chipqa"]

FROM runtime AS train
COPY --from=train-dependencies /opt/chipqa /opt/chipqa
COPY --from=package /opt/chipqa /opt/chipqa
CMD ["--help"]

FROM runtime AS serve
COPY --from=serve-dependencies /opt/chipqa /opt/chipqa
COPY --from=package /opt/chipqa /opt/chipqa
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=15s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
CMD ["serve", "--host", "0.0.0.0"]
