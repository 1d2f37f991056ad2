"""python3 -m support.downloads: fills the cache with what the tests on Xen need, so that the node never waits
for it. Each test still fetches what it lacks."""

from support import nginx, oci, prometheus, software
from tools.cluster.common import find_programs

if __name__ == "__main__":
    oci.debian_python_layout(slim=True)
    oci.debian_kernel_archive()
    find_programs()
    nginx.packages_layer()
    software.servers()
    prometheus.programs()
