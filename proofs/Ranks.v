(** What the order statistics of lower bounds on independent draws say about their law. *)

From VerifiedBounds Require Export Backups.

(** B(k; n, u): the chance of at most [k] successes in [n] trials that each succeed with chance [u]. *)
Definition at_most (k n : nat) (u : R) : R := tail (1 - u) n k.

Definition less (x y : R) : bool := if Rlt_dec x y then true else false.
Definition count {A} (test : A -> bool) (l : list A) : nat := length (filter test l).

Lemma count_le {A B} (related : A -> B -> Prop) (f : A -> bool) (g : B -> bool) xs ys :
  Forall2 related xs ys -> (forall x y, related x y -> g y = true -> f x = true) ->
  (count g ys <= count f xs)%nat.
Proof.
  intros pairs H. unfold count. induction pairs as [|x y ? ? pair]; simpl; [lia|].
  specialize (H x y pair). destruct (g y); [rewrite H by reflexivity | destruct (f x)]; simpl; lia.
Qed.

Lemma lowest (test : nat -> bool) (G : nat -> R) m :
  (forall i, (i < m)%nat -> test i = false) \/
  exists j, test j = true /\ forall i, (i < m)%nat -> test i = true -> G j <= G i.
Proof.
  assert (split : forall m i, (i < S m -> i = m \/ i < m)%nat) by lia.
  induction m as [|m [none|(j & passes & least)]]; [left; lia | |].
  - destruct (test m) eqn:last; [right; exists m; split; [assumption|] | left];
      intros i index; destruct (split _ _ index) as [->|]; auto; [lra|].
    rewrite none by assumption. discriminate.
  - right. destruct (test m) eqn:last; [destruct (Rle_dec (G j) (G m)); [exists j | exists m] | exists j];
      (split; [assumption|]); intros i index passed; destruct (split _ _ index) as [->|earlier];
      try specialize (least i earlier passed); try lra; congruence.
Qed.

Section Law.
(** The return is [G i] with probability [p i], for [i < m]. *)
Variables (m : nat) (p G : nat -> R).
Hypothesis finite : law m p.

Definition average (f : nat -> R) : R := sum m (fun i => p i * f i).
Definition chance (event : nat -> bool) : R := average (fun i => if event i then 1 else 0).

(** P(G < x) and P(G <= x). *)
Definition under (x : R) : R := chance (fun i => less (G i) x).
Definition up_to (x : R) : R := chance (fun i => negb (less x (G i))).

Lemma average_le f g : (forall i, (i < m)%nat -> f i <= g i) -> average f <= average g.
Proof. intros H. apply sum_le. intros. apply Rmult_le_compat_l; [apply finite|]; auto. Qed.

Lemma average_plus f g : average (fun i => f i + g i) = average f + average g.
Proof. unfold average. rewrite <- sum_plus. apply sum_ext; intros; ring. Qed.

Lemma average_constant c : average (fun _ => c) = c.
Proof. unfold average. rewrite (around_pivot m p _ c (proj1 finite)), sum_zero; intros; ring. Qed.

Lemma average_cases (event : nat -> bool) a b :
  average (fun i => if event i then a else b) = b + (a - b) * chance event.
Proof.
  unfold chance, average. rewrite (around_pivot m p _ b (proj1 finite)), <- sum_scale.
  f_equal. apply sum_ext. intros i _. destruct (event i); ring.
Qed.

Lemma chance_le (f g : nat -> bool) : (forall i, (i < m)%nat -> f i = true -> g i = true) -> chance f <= chance g.
Proof.
  intros H. apply average_le. intros i index. specialize (H i index).
  destruct (f i); [rewrite H by reflexivity | destruct (g i)]; lra.
Qed.

Lemma under_rises x y : x <= y -> under x <= under y.
Proof. intros. apply chance_le. intros i _. unfold less. do 2 destruct (Rlt_dec _ _); auto; lra. Qed.

(** ** Samples *)

(** The mean of [f] over [n] independent draws. *)
Fixpoint sampled (n : nat) (f : list nat -> R) : R :=
  match n with
  | O => f []
  | S n => average (fun i => sampled n (fun later => f (i :: later)))
  end.

Definition sample (n : nat) (l : list nat) : Prop := length l = n /\ Forall (fun i => i < m)%nat l.

Lemma sampled_le n : forall f g, (forall l, sample n l -> f l <= g l) -> sampled n f <= sampled n g.
Proof.
  unfold sample. induction n as [|n IH]; intros f g H; simpl; [auto|].
  apply average_le. intros i index. apply IH. intros l [? ?]. apply H. simpl; auto.
Qed.

Lemma sampled_constant n c : sampled n (fun _ => c) = c.
Proof. induction n as [|n IH]; simpl; [|rewrite IH, average_constant]; reflexivity. Qed.

Lemma few_successes event u n : 0 <= u <= 1 -> u <= chance event ->
  forall k, sampled n (fun l => if (count event l <=? k)%nat then 1 else 0) <= at_most k n u.
Proof.
  intros range likely. unfold at_most. assert (failing : 0 <= 1 - u <= 1) by lra.
  induction n as [|n IH]; intros k; [simpl; lra|]. cbn [sampled tail].
  set (fewer := match k with O => 0 | S k => tail (1 - u) n k end).
  assert (fewer <= tail (1 - u) n k) by (destruct k; [apply tail_range | apply tail_grows]; assumption).
  apply Rle_trans with (average (fun i => if event i then fewer else tail (1 - u) n k)).
  - apply average_le. intros i _. unfold count; cbn [filter]. destruct (event i); [|apply IH].
    destruct k; simpl; [rewrite sampled_constant; apply Rle_refl | apply IH].
  - rewrite average_cases. nra.
Qed.

(** [v l] lists lower bounds on the returns of the sample [l]. Each may depend on all of it. *)
Definition lower_bounds (n : nat) (v : list nat -> list R) : Prop :=
  forall l, sample n l -> Forall2 (fun low i => low <= G i) (v l) l.

(** The rank is [r = k + 1]. *)
Theorem rank_bound n v q u k : 0 <= u <= 1 -> lower_bounds n v -> u <= up_to q ->
  sampled n (fun l => if (count (fun low => negb (less q low)) (v l) <=? k)%nat then 1 else 0) <= at_most k n u.
Proof.
  intros range lower likely. eapply Rle_trans; [|apply few_successes; eassumption].
  apply sampled_le. intros l drawn.
  assert (count (fun i => negb (less q (G i))) l <= count (fun low => negb (less q low)) (v l))%nat.
  { apply (count_le _ _ _ _ _ (lower l drawn)). intros low i ?. unfold less.
    do 2 destruct (Rlt_dec _ _); auto; lra. }
  set (true_count := count _ l) in *. set (seen := count _ (v l)) in *.
  destruct (Nat.leb_spec0 seen k), (Nat.leb_spec0 true_count k); try lra; lia.
Qed.

(** The draws at or below the [u]-quantile have mass [u] or more, atoms or not. *)
Lemma quantile_mass u : u <= 1 -> u <= chance (fun i => negb (less u (under (G i)))).
Proof.
  intros range. destruct (lowest (fun i => less u (under (G i))) G m) as [none|(j & beyond & least)].
  - apply Rle_trans with (average (fun _ => 1)); [rewrite average_constant; assumption|].
    apply average_le. intros i index. rewrite none by assumption. simpl; lra.
  - apply Rle_trans with (under (G j)); [unfold less in beyond; destruct (Rlt_dec _ _); [lra|discriminate]|].
    apply chance_le. intros i index. specialize (least i index).
    destruct (less u (under (G i))); [|reflexivity]. specialize (least eq_refl).
    unfold less. destruct (Rlt_dec _ _); [lra|auto].
Qed.

(** At most [k] of the bounds lie strictly below [x l]: it is the [(k + 1)]-th smallest, or anything less. *)
Theorem order_statistic_bound n v (x : list nat -> R) u k :
  0 <= u <= 1 -> lower_bounds n v ->
  (forall l, sample n l -> (count (fun low => less low (x l)) (v l) <= k)%nat) ->
  sampled n (fun l => below u (under (x l))) <= at_most k n u.
Proof.
  intros range lower ranked.
  eapply Rle_trans; [|apply few_successes; [|apply quantile_mass]; lra].
  apply sampled_le. intros l drawn. specialize (ranked l drawn). unfold below.
  destruct (Rlt_dec _ _), (Nat.leb_spec0 (count (fun i => negb (less u (under (G i)))) l) k) as [|many]; try lra.
  destruct many. eapply Nat.le_trans; [|exact ranked]. apply (count_le _ _ _ _ _ (lower l drawn)).
  intros low i ?. pose proof (under_rises (x l) (G i)). unfold less. do 2 destruct (Rlt_dec _ _); auto; lra.
Qed.

(** ** From a band to the mean *)

Lemma capped_step a b u : a <= b -> under b <= u ->
  average (fun i => Rmin (G i) a) + (b - a) * (1 - u) <= average (fun i => Rmin (G i) b).
Proof.
  intros ordered band.
  apply Rle_trans with (average (fun i => Rmin (G i) a + if less (G i) b then 0 else b - a)).
  - rewrite average_plus, average_cases. fold (under b). nra.
  - apply average_le. intros i _. unfold less, Rmin. destruct (Rlt_dec _ _); repeat destruct (Rle_dec _ _); lra.
Qed.

(** The points are [x 0] to [x last]. They may lie below the floor. *)
Theorem band_bound floor (x u : nat -> R) last :
  (forall i, (i < m)%nat -> floor <= G i) ->
  (forall j, (j < last)%nat -> x j <= x (S j)) ->
  (forall j, (j <= last)%nat -> under (x j) <= u j <= u (S j)) -> u (S last) = 1 ->
  floor * u O + sum (S last) (fun j => x j * (u (S j) - u j)) <= average G.
Proof.
  intros sure rising band top. set (y j := Rmax floor (x j)).
  assert (raised : forall j, (j <= last)%nat -> under (y j) <= u j).
  { intros j index. apply Rle_trans with (under (x j)); [|apply band, index].
    apply chance_le. intros i drawn. specialize (sure i drawn). unfold less, y, Rmax.
    destruct (Rle_dec _ _); repeat destruct (Rlt_dec _ _); auto; lra. }
  assert (paid : forall j, (j <= last)%nat -> x j * (u (S j) - u j) <= y j * (u (S j) - u j)).
  { intros j index. apply Rmult_le_compat_r; [specialize (band j index); lra | apply Rmax_r]. }
  assert (capped : forall k, (k <= last)%nat ->
    floor * u O + sum k (fun j => x j * (u (S j) - u j)) + y k * (1 - u k) <= average (fun i => Rmin (G i) (y k))).
  { induction k as [|k IH]; intros index; simpl.
    - pose proof (capped_step floor (y O) _ (Rmax_l _ _) (raised _ index)).
      assert (base : average (fun _ => floor) <= average (fun i => Rmin (G i) floor))
        by (apply average_le; auto using Rmin_glb, Rle_refl).
      rewrite average_constant in base. lra.
    - pose proof (capped_step (y k) (y (S k)) _ (Rle_max_compat_l _ _ _ (rising k index)) (raised _ index)).
      specialize (IH ltac:(lia)). specialize (paid k ltac:(lia)). lra. }
  specialize (capped last (le_n _)). specialize (paid last (le_n _)).
  pose proof (average_le _ G (fun i _ => Rmin_l (G i) (y last))). simpl. rewrite top in *. lra.
Qed.

End Law.

(** ** The binomial tail from its last term *)

Lemma choose_positive n : forall i, 0 <= choose n i.
Proof. induction n as [|n IH]; intros [|i]; simpl; try lra. pose proof (IH i). pose proof (IH (S i)). lra. Qed.

Lemma choose_none n : choose n 0 = 1.
Proof. destruct n; reflexivity. Qed.

Lemma choose_ratio n : forall i, (INR i + 1) * choose n (S i) = (INR n - INR i) * choose n i.
Proof.
  induction n as [|n IH]; intros i; [destruct i; simpl; ring|].
  pose proof (IH i). destruct i as [|i]; [|pose proof (IH i)];
    cbn [choose]; rewrite ?S_INR, ?choose_none in *; simpl INR in *; lra.
Qed.

(** Going down from [k], each term is at most [rho] times the one before. *)
Theorem geometric_tail n k u :
  let rho := INR k * (1 - u) / ((INR n - INR k + 1) * u) in
  0 < u <= 1 -> (k <= n)%nat -> rho < 1 ->
  at_most k n u <= choose n k * u ^ k * (1 - u) ^ (n - k) / (1 - rho).
Proof.
  intros rho range within small. set (term i := choose n i * u ^ i * (1 - u) ^ (n - i)).
  assert (positive : forall i, 0 <= term i).
  { intros. repeat apply Rmult_le_pos; [apply choose_positive | |]; apply pow_le; lra. }
  pose proof (le_INR _ _ within). pose proof (pos_INR k).
  assert (room : 0 < (INR n - INR k + 1) * u) by nra.
  assert (defined : rho * ((INR n - INR k + 1) * u) = INR k * (1 - u)) by (unfold rho; field; lra).
  assert (0 <= rho) by (apply Rmult_le_pos; [nra | apply Rlt_le, Rinv_0_lt_compat, room]).
  assert (falls : forall i, (i < k)%nat -> term i <= rho * term (S i)).
  { intros i index. pose proof (le_INR _ _ index) as earlier. rewrite S_INR in earlier.
    assert (ratio : term i * ((INR n - INR i) * u) = term (S i) * ((INR i + 1) * (1 - u))).
    { unfold term. replace (n - i)%nat with (S (n - S i)) by lia. cbn [pow].
      transitivity ((INR n - INR i) * choose n i * (u * u ^ i * (1 - u) * (1 - u) ^ (n - S i)));
        [|rewrite <- choose_ratio]; ring. }
    apply Rmult_le_reg_r with (1 := room).
    apply Rle_trans with (term i * ((INR n - INR i) * u)); [apply Rmult_le_compat_l; [auto|nra]|].
    rewrite ratio, (Rmult_comm rho), Rmult_assoc, defined. apply Rmult_le_compat_l; [auto|nra]. }
  assert (partial : forall i, (i <= k)%nat -> sum (S i) term * (1 - rho) <= term i).
  { induction i as [|i IH]; intros index; [specialize (positive O); simpl; nra|].
    specialize (IH ltac:(lia)). specialize (falls i index). simpl in *. lra. }
  unfold at_most. rewrite tail_is_binomial. replace (1 - (1 - u)) with u by ring.
  apply Rmult_le_reg_r with (1 - rho); [lra|].
  unfold Rdiv at 1. rewrite (Rmult_assoc _ (/ _)), Rinv_l, Rmult_1_r by lra.
  apply partial, le_n.
Qed.
