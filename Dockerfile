FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[science]" \
    && useradd --create-home evalhub \
    && install --directory --owner evalhub --mode 700 /data
USER evalhub
ENV EVALHUB_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
CMD ["evalhub", "serve", "--host", "0.0.0.0"]
