include consul/api/automake.mk
include consul/catalog/automake.mk
include consul/doctor/automake.mk
include consul/entries/automake.mk
include consul/names/automake.mk
include consul/registration/automake.mk
include consul/routes/automake.mk
include consul/sync/automake.mk
