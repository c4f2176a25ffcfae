"""A registry with the referrers API, which a test can give a hosted registry's quirks and a network's faults."""

import json
import re
from collections import defaultdict

from agentpack.core.digests import digest_of
from tests.support.server import Answer

INDEX = "application/vnd.oci.image.index.v1+json"


class Simulated:
    def __init__(self):
        self.host = None
        self.blobs, self.manifests, self.tags = defaultdict(dict), defaultdict(dict), defaultdict(dict)
        self.requests = []
        self.has_referrers_api, self.page_size, self.upload_location = True, 100, "/v2/{repository}/blobs/uploads/1"
        # Takes a request and the usual way to answer it. Returns an answer, or None for the usual one.
        self.quirk = lambda request, usual: None

    def __call__(self, request):
        self.requests.append(request)
        return self.quirk(request, self.usual) or self.usual(request)

    def sent(self, method, part=""):
        return [request for request in self.requests if request.method == method and part in request.target]

    def usual(self, request):
        if request.method == "PUT" and "digest" in request.query:
            digest = request.query["digest"][0]
            if digest_of(request.body) != digest:
                return Answer(400)
            # Several repositories may be uploading at once.
            named = re.match(r"/v2/(.+)/blobs/uploads/", request.path)
            self.blobs[named[1] if named and named[1] in self.blobs else self._uploading][digest] = request.body
            return Answer(201)
        found = re.fullmatch(r"/v2/(.+?)/(?:blobs/)?(uploads|blobs|manifests|referrers|tags)/([^/]*)", request.path)
        if found is None:
            return Answer(200 if request.path == "/v2/" else 404)
        return getattr(self, f"_{found[2]}")(request, found[1], found[3])

    def _uploads(self, request, repository, _):
        mount, source = request.query.get("mount", [""])[0], request.query.get("from", [""])[0]
        if mount in self.blobs[source]:
            self.blobs[repository][mount] = self.blobs[source][mount]
            return Answer(201)
        self._uploading = repository
        self.blobs.setdefault(repository, {})
        return Answer(202, headers={"Location": self.upload_location.format(repository=repository)})

    def _blobs(self, request, repository, digest):
        content = self.blobs[repository].get(digest)
        if content is None:
            return Answer(404)
        if "Range" not in request.headers:
            return Answer(200, content)
        start = int(re.search(r"[0-9]+", request.headers["Range"])[0])
        return Answer(206, content[start:], {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"})

    def _manifests(self, request, repository, name):
        if request.method == "PUT":
            self.manifests[repository][digest_of(request.body)] = request.body
            if not name.startswith("sha256:"):
                self.tags[repository][name] = digest_of(request.body)
            subject = json.loads(request.body).get("subject")
            return Answer(201, headers={"OCI-Subject": subject["digest"]} if subject and self.has_referrers_api else {})
        digest = self.tags[repository].get(name, name)
        content = self.manifests[repository].get(digest)
        if content is None:
            return Answer(404)
        return Answer(
            200, content, {"Docker-Content-Digest": digest, "Content-Type": json.loads(content).get("mediaType")}
        )

    def _referrers(self, request, repository, subject):
        if not self.has_referrers_api:
            return Answer(404)
        manifests = {digest: json.loads(content) for digest, content in self.manifests[repository].items()}
        entries = [
            {"digest": digest, "size": len(self.manifests[repository][digest])}
            | {name: manifest[name] for name in ("mediaType", "artifactType", "annotations") if name in manifest}
            for digest, manifest in manifests.items()
            if manifest.get("subject", {}).get("digest") == subject
        ]
        return self._page(request, "manifests", entries, schemaVersion=2, mediaType=INDEX)

    def _tags(self, request, repository, _):
        return self._page(request, "tags", sorted(self.tags[repository]))

    def _page(self, request, member, items, **rest):
        start = int(request.query.get("start", [0])[0])
        end = start + self.page_size
        link = {"Link": f'<{request.path}?start={end}>; rel="next"'} if end < len(items) else {}
        return Answer(200, {member: items[start:end], **rest}, link | {"Content-Type": INDEX})
