# Hedge's configuration: see hedge.yaml(5). These are some of the defaults. After a change, run: zonectl config reload

#zones:
#  memory: 256MiB
#  cpus: 1
#pool:
#  least: 4
#  most: 16
#metrics:
#  listen: 127.0.0.1:9779
#kubernetes:
#  containerd: /run/containerd/containerd.sock
