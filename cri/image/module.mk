CRI_LIBS += -lresolv
