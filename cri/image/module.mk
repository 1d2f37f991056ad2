CRI_LIBS += -lresolv

$(eval $(call unit_test,cri-kernels,cri/image/kernels.c daemon/image/reference.c,))
