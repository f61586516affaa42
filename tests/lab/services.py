"""Real servers, set up in a World. Each has an `address`, and most a folder `root` to fill."""

import glob
import subprocess
from types import SimpleNamespace

from . import seal
from .network import PUBLIC, bracketed
from .packages import add_wheel
from .process import Process

_NGINX_CONFIG = """
daemon off; master_process off; user root root; pid nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    log_format lab '$status $server_protocol $request_method $uri';
    access_log access.log lab;
    client_max_body_size 0; sendfile on;
    types {{ text/html html; }}
    server {{
        listen {address}:80 backlog=4096;
        listen {address}:443 backlog=4096 ssl {http2};
        ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate {certificate}; ssl_certificate_key {key};
        root {root}; autoindex on;
        {directives}
    }}
}}
"""

_GIT_DIRECTIVES = """
location / {{
    include /etc/nginx/fastcgi_params;
    fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
    fastcgi_param GIT_PROJECT_ROOT $document_root;
    fastcgi_param GIT_HTTP_EXPORT_ALL 1;
    fastcgi_param PATH_INFO $uri;
    fastcgi_pass unix:{socket};
    {directives}
}}
"""


def _run(command, **options):
    process = Process(command, **options).wait()
    assert process.status == 0, process.transcript()


def nginx(world, names, directives="", at=PUBLIC, http2=True, ca=None):
    """Serves `root` on 80 and 443. `served()` gives "STATUS PROTOCOL METHOD PATH" per request."""
    [address], folder = world.host(names, at), seal.directory("nginx")
    root, log = folder / "root", folder / "access.log"
    root.mkdir()
    certificate, key = (ca or world.ca).issue(*names.split(), address)
    (folder / "nginx.conf").write_text(_NGINX_CONFIG.format(
        address=bracketed(address), http2="http2" if http2 else "", certificate=certificate,
        key=key, root=root, directives=directives))
    world.spawn(["nginx", "-p", folder, "-e", "stderr", "-c", "nginx.conf"], (address, 443))
    return SimpleNamespace(address=address, root=root,
                           served=lambda: log.read_text(errors="replace").splitlines())


def nghttpd(world, names, *flags):
    """Serves `root` on 443, by HTTP/2 only."""
    [address], root = world.host(names), seal.directory("nghttpd")
    certificate, key = world.ca.issue(*names.split())
    world.spawn(["nghttpd", "-a", address, "-d", root, *flags, 443, key, certificate],
                (address, 443))
    return SimpleNamespace(address=address, root=root)


def git_repository(path, files=None):
    """Makes a bare repository that takes pushes, with one commit on `main`."""
    work = seal.directory("work")
    for name, text in (files or {"README": "hello from git\n"}).items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text)
    _run("git init -q -b main && git add . && "
         "git -c user.name=lab -c user.email=lab@lab.test commit -qm first && "
         f"git clone -q --bare -c http.receivepack=true . {path}", cwd=work)
    return path


def git_http(world, names, *repositories, directives="", **options):
    """git-http-backend behind nginx, with repositories such as "acme/app.git"."""
    socket = seal.directory("fcgi") / "socket"
    backend = world.spawn(["fcgiwrap", "-s", f"unix:{socket}"])
    server = nginx(
        world, names, _GIT_DIRECTIVES.format(socket=socket, directives=directives), **options)
    for name in repositories:
        git_repository(server.root / name)
    backend.wait_for(socket.exists, "fcgiwrap's socket")
    return server


def sshd(world, names, at=PUBLIC):
    """Lets the lab's user in on port 22 with `key`, the text of a private key."""
    [address], folder = world.host(names, at), seal.directory("sshd")
    for name in ("host", "client"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    seal.give_to_user(folder)
    settings = {"ListenAddress": address, "HostKey": folder / "host", "PidFile": "none",
                "AuthorizedKeysFile": folder / "client.pub", "StrictModes": "no"}
    world.spawn(["/usr/sbin/sshd", "-Def", "/dev/null",
                 *(f"-o{name}={value}" for name, value in settings.items())],
                (address, 22), unprivileged=True)
    return SimpleNamespace(
        address=address, key=(folder / "client").read_text(),
        known_hosts=f"{','.join(names.split())} {(folder / 'host.pub').read_text()}")


def postgres(world, names, at=PUBLIC):
    """Lets `postgres` in on port 5432 with no password, with or without TLS."""
    [address], data = world.host(names, at), seal.directory("postgres")
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    certificate, key = world.ca.issue(*names.split())
    key.chmod(0o600)
    seal.give_to_user(key)
    seal.give_to_user(data)
    _run([f"{programs}/initdb", "--no-sync", "--no-locale", "-U", "postgres", data],
         unprivileged=True, cwd=data)
    (data / "pg_hba.conf").write_text("host all all all trust\n")
    server = world.spawn(
        [f"{programs}/postgres", "-D", data, "-F", "-h", address, "-k", "", "-l",
         f"--ssl_cert_file={certificate}", f"--ssl_key_file={key}",
         "--dynamic_shared_memory_type=mmap"], unprivileged=True)
    server.wait_for_output("ready to accept connections")
    return SimpleNamespace(address=address)


def pip_index(world, names, **options):
    """An index at /simple/, which has the package `greeting`."""
    server = nginx(world, names, **options)
    add_wheel(server.root, "greeting")
    return server
