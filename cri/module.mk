# cri/image/module.mk and cri/stream/module.mk add to CRI_LIBS.
CRI_LIBS += -lgrpc -lgpr -lprotobuf-c -lsqlite3 -lyaml -lsystemd
