hedge.yaml(5)

# NAME

hedge.yaml - the configuration of Hedge's daemons

# DESCRIPTION

/etc/hedge/hedge.yaml is one YAML document. The file and every key in it are optional.
/usr/share/doc/hedge/configuration.md.gz describes the keys.

*zonectl config check* names the first mistake in it, and *zonectl config reload* puts it
into force.

# EXAMPLE

```
zones:
  memory: 512MiB
metrics:
  listen: "[::]:9779"
```

# SEE ALSO

*zoned*(8), *zonectl*(1)
