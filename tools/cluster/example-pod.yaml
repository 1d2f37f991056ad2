apiVersion: v1
kind: Pod
metadata:
  name: example
spec:
  runtimeClassName: hedge
  containers:
    - name: shell
      # Built into every node.
      image: busybox
      imagePullPolicy: IfNotPresent
      command: [sh, -c, "trap exit TERM; uname -sr; sleep infinity & wait"]
      resources:
        limits:
          memory: 64Mi
