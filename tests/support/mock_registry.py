"""A registry on loopback whose answers a test can change."""
import http.server
import ssl
import threading
import urllib.parse

from support import oci


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.fields = dict(urllib.parse.parse_qsl(form or url.query))
        self.kind, self.name = ["", *url.path.split("/")][-2:]
        self.server.seen.append((self.kind, self.name, self.headers))
        if not self.server.intercept(self):
            self.serve()

    do_HEAD = do_POST = do_GET

    def reply(self, status, body=b"", headers=None, send=None):
        """With `send`, only that many bytes of the body go out before the connection is closed."""
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:send])
        self.close_connection = send is not None
        return True

    def serve(self, send=None, ranges=True):
        body = self.server.content.get(self.name)
        if body is None:
            return self.reply(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if not start or not ranges:
            return self.reply(200, body, self.server.headers.get(self.name), send)
        return self.reply(206, body[start:], {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"},
                          send)


class MockRegistry(http.server.ThreadingHTTPServer):
    """`intercept` sees each request first, and returns true if it has answered it."""

    def __init__(self, tls=None, port=0):
        super().__init__(("127.0.0.1", port), Request)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.content, self.headers, self.seen = {}, {}, []
        self.intercept = lambda request: False
        self.closing = threading.Event()
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def add(self, image, tag="latest"):
        self.content.update({**oci.all_blobs(image), tag: image.manifest})
        for name in (tag, oci.digest(image.manifest)):
            self.headers[name] = {"Content-Type": image.media_type}
        return f"{self.host}/app:{tag}"

    def requests_for(self, blob):
        return [headers for _, name, headers in self.seen if name == oci.digest(blob)]
