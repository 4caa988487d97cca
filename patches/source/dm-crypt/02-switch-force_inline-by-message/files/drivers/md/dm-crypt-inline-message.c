// SPDX-License-Identifier: GPL-2.0-only
/*
 * force_inline: switch the mode of a device that is in use. Part of dm-crypt.c.
 */

/* Every crypt target, under dm_crypt_clients_lock. */
static LIST_HEAD(dm_crypt_clients);

/*
 * A mode set by message belongs to the device, as cryptsetup loads a new table
 * to refresh or resize a volume. The old table exists until the new one is live.
 */
static void crypt_inherit_inline(struct dm_target *ti)
{
	struct crypt_config *cc = ti->private, *other;
	const char *refusal = crypt_inline_refusal(cc);
	bool on;

	cc->inl.md = dm_table_get_md(ti->table);

	spin_lock(&dm_crypt_clients_lock);
	list_for_each_entry(other, &dm_crypt_clients, inl.client)
		if (other->inl.md == cc->inl.md)
			cc->inl.by_message |= other->inl.by_message;

	on = cc->inl.by_message || cc->inl.in_table;
	cc->inl.on = on && !refusal;
	list_add(&cc->inl.client, &dm_crypt_clients);
	spin_unlock(&dm_crypt_clients_lock);

	if (on && refusal)
		DMWARN("%s: %s", dm_device_name(cc->inl.md), refusal);
}

static void crypt_forget_inline(struct crypt_config *cc)
{
	if (cc->inl.md) {
		spin_lock(&dm_crypt_clients_lock);
		list_del(&cc->inl.client);
		spin_unlock(&dm_crypt_clients_lock);
	}
}

/*
 * Switch every crypt target of the device, in its live and its inactive table,
 * or none of them. A bio keeps the mode that it was mapped with, so nothing has
 * to drain.
 */
static int crypt_switch_inline(struct mapped_device *md, bool on)
{
	const char *refusal = NULL;
	struct crypt_config *cc;

	spin_lock(&dm_crypt_clients_lock);
	list_for_each_entry(cc, &dm_crypt_clients, inl.client)
		if (on && cc->inl.md == md && !refusal)
			refusal = crypt_inline_refusal(cc);

	list_for_each_entry(cc, &dm_crypt_clients, inl.client) {
		if (cc->inl.md == md && !refusal) {
			cc->inl.by_message = on;
			WRITE_ONCE(cc->inl.on, on);
		}
	}
	spin_unlock(&dm_crypt_clients_lock);

	if (refusal) {
		DMERR("%s: %s", dm_device_name(md), refusal);
		return -EOPNOTSUPP;
	}

	return 0;
}

static int crypt_query_inline(struct crypt_config *cc, char *result, unsigned int maxlen)
{
	const char *refusal = crypt_inline_refusal(cc);
	unsigned int sz = 0;

	DMEMIT("driver=%s\n", crypto_tfm_alg_driver_name(crypt_base_tfm(cc)));
	if (refusal)
		DMEMIT("refusal=%s\n", refusal);

	return 1;
}

static int crypt_inline_message(struct crypt_config *cc, const char *word,
				char *result, unsigned int maxlen)
{
	if (!strcasecmp(word, "on"))
		return crypt_switch_inline(cc->inl.md, true);
	if (!strcasecmp(word, "off"))
		return crypt_switch_inline(cc->inl.md, false);
	if (!strcasecmp(word, "query"))
		return crypt_query_inline(cc, result, maxlen);

	DMWARN("unrecognised message received.");
	return -EINVAL;
}
